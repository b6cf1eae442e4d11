#pragma once

#include <memory>

#include "ops/fused/pool.h"
#include "runtime/step/step.h"

namespace blocq {

/// Pools channels-last data of this logical shape.
std::unique_ptr<Step> make_pool_step(const FusedPool& op, const Shape& data);

}  // namespace blocq
