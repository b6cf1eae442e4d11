#pragma once

#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// Runs the operator's portable kernel on row-major tensors. A view needs no step.
void lower_to_fallback(const Lowering& node);

/// The same for an operator whose axes are those of memory in `order`: its first input and all outputs of
/// that rank are taken in that order.
void lower_to_portable(const Lowering& node, Order order);

}  // namespace blocq
