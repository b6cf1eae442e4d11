#pragma once

#include <memory>

#include "runtime/dnnl/conv/terms.h"
#include "runtime/step/step.h"

// Three ways to run a conv or dense. The first two are null for layers that they do not suit.
namespace blocq::onednn {

/// Runs a float layer as one primitive with post-ops. Those round differently from kernel to kernel, so
/// quantized layers never get them.
std::unique_ptr<Step> try_post_op_step(const StepRequest& request, const ConvProblem& problem);
/// Runs a quantized layer whose sums would not fit the cache, a strip at a time.
std::unique_ptr<Step> try_strip_step(const StepRequest& request, Terms& terms);
/// Runs any layer, as raw sums from one or more primitives and then the shared epilogue. Null only in
/// bfloat16, if a primitive would have no direct kernel.
std::unique_ptr<Step> make_summed_step(const StepRequest& request, Terms& terms);

}  // namespace blocq::onednn
