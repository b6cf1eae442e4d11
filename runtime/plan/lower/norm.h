#pragma once

#include "ops/fused/norm.h"
#include "runtime/plan/lower/lowering.h"

namespace blocq {

void lower_norm(const Lowering& node, const FusedNorm& op);
/// For InstanceNormalization. Returns false unless its input is channels-last.
bool lower_instance_norm(const Lowering& node);

}  // namespace blocq
