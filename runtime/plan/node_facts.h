#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

/// What planning found out about one node. All empty where shapes are unknown until run.
struct NodeFacts {
  bool planned = false;
  /// Shape arithmetic that was computed when the plan was made.
  bool folded = false;
  std::string kernel;
  std::string kernel_layout;
  std::int64_t macs = 0;
  /// Of attention, whose two products may differ: the part of `macs` that is multiplied as integers.
  std::int64_t integer_macs = 0;
  Shape output_shape;
  /// Whether it runs the operator's portable kernel, as a node of a region may too.
  bool on_fallback = false;
  /// Whether it multiplies bytes whose sums may pass int32, and so are taken in float64.
  bool wide_sums = false;
  /// See Step::rounds_to().
  DType rounds_to = DType::Undefined;
  /// Of control flow: the facts of each body's nodes.
  std::vector<std::vector<NodeFacts>> bodies;

  /// Empty if that body has no plan.
  std::span<const NodeFacts> of_body(std::size_t index) const {
    return index < bodies.size() ? bodies[index] : std::span<const NodeFacts>();
  }
};

}  // namespace blocq
