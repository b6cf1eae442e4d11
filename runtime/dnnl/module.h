#pragma once

#include <memory>
#include <string>

#include "layout/layout.h"
#include "ops/fused/contraction.h"
#include "runtime/step/step.h"

// The oneDNN runtime module. No other folder includes oneDNN.
namespace blocq::onednn {

std::string version();

/// The target with the instruction set that oneDNN uses. Asking counts as its first use.
Target as_in_use(Target target);
/// The cap that the environment variable ONEDNN_MAX_CPU_ISA sets. Asking settles nothing.
Isa cap_from_environment();

/// Caps oneDNN's instruction set. It takes effect only before oneDNN's first use in the process, and throws
/// if that has left oneDNN with another set than `target` describes.
void use_target(const Target& target);

/// The layout that oneDNN's kernel for this layer usually reads.
Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape,
                     const Target& target);

/// An exact step for any legalized FusedConv, FusedDense or FusedMatMul, quantized or float, on any CPU.
std::unique_ptr<Step> make_contraction_step(const StepRequest& request);

}  // namespace blocq::onednn
