#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq::onednn {

/// A FusedMatMul, as raw sums from one or more primitives and then the shared epilogue.
std::unique_ptr<Step> make_matmul_step(const StepRequest& request);

}  // namespace blocq::onednn
