#pragma once

#include <span>
#include <vector>

#include "blocq/session.h"

// Checks what a caller hands a model against what the model declares.
namespace blocq {

/// Throws an error that names the input, with the expected and the given type and shape.
void check_inputs(const std::vector<ValueInfo>& declared, std::span<const Tensor> inputs);
/// As in ONNX Runtime, a scalar input may be fed a vector of one element. Returns the checked inputs with
/// each such vector made a scalar, or nothing if there is none.
std::vector<Tensor> with_true_scalars(const std::vector<ValueInfo>& declared, std::span<const Tensor> inputs);
/// Throws if one is undefined.
void require_all_fed(const std::vector<ValueInfo>& declared, std::span<const Tensor> inputs);

/// The feeds in the order of `declared`. Throws if one is missing or unknown.
std::vector<Tensor> ordered_feeds(const std::vector<ValueInfo>& declared, const Feeds& feeds);
/// Throws an error that lists the names there are. `role` is "input" or "output".
std::size_t index_of(const std::vector<ValueInfo>& declared, const std::string& name, std::string_view role);

struct PlanningShapes {
  std::vector<Shape> shapes;
  /// Whether some dimension was neither given nor declared, and so was assumed.
  bool assumed = false;
};
/// A symbol keeps the size that a given shape has for it. Other open sizes become `extent`, except for the
/// batch (1) and, if `extent` is above 1, an image's channels (3).
PlanningShapes planning_shapes(const std::vector<ValueInfo>& declared, const InputShapes& given,
                               std::int64_t extent = 1);

}  // namespace blocq
