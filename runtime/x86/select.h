#pragma once

#include <memory>
#include <optional>

#include "layout/layout.h"
#include "ops/fused/contraction.h"
#include "runtime/step.h"

// Blocq's own exact int8 kernels. Both functions decline what oneDNN does exactly and as fast.
namespace blocq::x86 {

std::unique_ptr<Step> make_contraction_step(const StepRequest& request);
std::optional<Layout> weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape,
                                    const Target& target);

}  // namespace blocq::x86
