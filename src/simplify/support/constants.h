#pragma once

#include <optional>
#include <vector>

#include "rewrite/patch.h"

namespace blocq {

/// The results of an operator, or nothing if it refuses its inputs. The node then stays in the graph, and
/// reports the fault itself.
std::optional<std::vector<Tensor>> try_evaluate(const Op& op, const std::vector<Tensor>& inputs);
/// The inputs of a node, if all that are present are constants.
std::optional<std::vector<Tensor>> constant_inputs(const GraphView& graph, const Node& node);

/// Like constant_inputs(), but only for the indices that `is_weight` accepts. The others are left undefined.
std::optional<std::vector<Tensor>> weight_inputs(const GraphView& graph, const Node& node,
                                                 bool (*is_weight)(std::size_t));
/// The stored form of a constant that may be behind a DequantizeLinear, or kNoValue.
ValueId stored_constant(const GraphView& graph, ValueId value);
/// A float32 constant, dequantized if need be. Undefined for any other value.
Tensor float_constant(const GraphView& graph, ValueId value);
/// The same with one element, if its rank is at most `max_rank`.
std::optional<float> float_scalar(const GraphView& graph, ValueId value, std::int64_t max_rank);

/// Broadcasts a float32 tensor of 1 or `count` elements to `count`. Without a tensor, all are `otherwise`.
Floats spread(const Tensor* tensor, std::int64_t count, float otherwise);
Tensor make_vector(const Floats& elements);
/// Whether every axis has size 1 except perhaps one, which is `from_end` axes before the last.
bool lies_along(const Shape& shape, std::int64_t from_end);
bool same_elements(const Tensor& a, const Tensor& b);

}  // namespace blocq
