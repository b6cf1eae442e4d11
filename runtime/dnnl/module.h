#pragma once

#include <memory>
#include <string>

#include "layout/layout.h"
#include "ops/fused/contraction.h"
#include "runtime/step.h"

// The oneDNN runtime module. No other folder includes oneDNN.
namespace blocq::onednn {

std::string version();

/// Caps oneDNN's instruction set. It takes effect only before oneDNN's first use in the process, and throws
/// if that has left oneDNN with another set than `target` describes.
void use_target(const Target& target);

/// The layout that oneDNN's kernel for this layer usually reads.
Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape,
                     const Target& target);

/// An exact step for any legalized FusedConv, FusedDense or FusedMatMul, quantized or float, on any CPU.
std::unique_ptr<Step> make_contraction_step(const StepRequest& request);

}  // namespace blocq::onednn
