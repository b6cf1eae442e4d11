#pragma once

#include <memory>

#include "runtime/dnnl/terms.h"
#include "runtime/step/step.h"

namespace blocq::onednn {

/// A conv or dense as one primitive with post-ops. Null where that would be inexact or slow.
std::unique_ptr<Step> try_post_op_step(const StepRequest& request, Terms& terms);
/// Any conv or dense, as raw sums from one or more primitives and then the shared epilogue.
std::unique_ptr<Step> make_summed_step(const StepRequest& request, Terms& terms);
/// A FusedMatMul, likewise.
std::unique_ptr<Step> make_matmul_step(const StepRequest& request);

}  // namespace blocq::onednn
