#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq::onednn {

/// A FusedMatMul, as raw sums from one or more primitives and then the shared epilogue.
/// `multiplied` is the type of the data, or bfloat16 for float32 data. Null if oneDNN has no kernel for that.
std::unique_ptr<Step> make_matmul_step(const StepRequest& request, DType multiplied);

}  // namespace blocq::onednn
