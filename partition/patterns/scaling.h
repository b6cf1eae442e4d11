#pragma once

#include <optional>

#include "rewrite/patch.h"

namespace blocq {

/// A float32 Mul or Div by a tensor that is proved to have one element, constant or not.
struct Scaling {
  const Node* node = nullptr;
  ValueId data = kNoValue;
  ValueId scalar = kNoValue;
};

std::optional<Scaling> scaling_of(const GraphView& graph, const Node& node);
/// What the scaling multiplies by.
ValueId factor_input(Patch& patch, const Scaling& scaling);

}  // namespace blocq
