#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "base/dtype.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "partition/patterns/patterns.h"
#include "simplify/support/constants.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

constexpr std::int64_t kEntries = 256;
/// Bounds the search from each node, which keeps the pass linear.
constexpr std::size_t kMaxNodes = 32;

/// Elementwise nodes that depend on one 8-bit value and on scalar constants.
struct Cone {
  ValueId origin = kNoValue;
  /// The root first, and each node before those that feed it.
  std::vector<const Node*> nodes;
};

bool has_parameters(const Node& node) { return node.op->traits().elementwise == Elementwise::FirstInput; }

bool is_pointwise(const GraphView& graph, const Node& node) {
  if (is_any(*node.op, {"QuantizeLinear", "DequantizeLinear"})) return is_per_tensor(graph, node);
  return node.op->traits().elementwise != Elementwise::No || node.as<FusedPointwise>();
}

/// Walks back from the root, always through the latest value, until all paths meet in an 8-bit one.
std::optional<Cone> find_cone(const GraphView& graph, const Node& root) {
  Cone cone;
  std::vector<ValueId> open;
  std::int64_t scalar_rank = 0;
  for (const Node* node = &root; node && is_pointwise(graph, *node) && cone.nodes.size() < kMaxNodes;) {
    cone.nodes.push_back(node);
    if (node->inputs.size() > kMaxNodes) break;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId input = node->inputs[i];
      if (const Tensor* constant = graph.constant(stored_constant(graph, input))) {
        if (constant->size() != 1) return std::nullopt;
        if (i == 0 || !has_parameters(*node)) scalar_rank = std::max(scalar_rank, constant->rank());
      } else if (input != kNoValue && std::ranges::find(open, input) == open.end()) {
        if (i > 0 && has_parameters(*node)) return std::nullopt;
        open.push_back(input);
      }
    }
    if (open.empty()) break;
    if (open.size() == 1 && is_8bit(graph.type_of(open[0]))) {
      cone.origin = open[0];
      return scalar_rank <= graph.facts(cone.origin).min_rank ? std::optional(cone) : std::nullopt;
    }
    const auto latest =
        std::ranges::max_element(open, {}, [&](ValueId value) { return graph.position(value); });
    node = graph.producer(*latest);
    open.erase(latest);
  }
  return std::nullopt;
}

/// Rescaling and clamping are cheaper as steps than as a table, and more steps can follow them.
bool is_only_clamp(const GraphView& graph, const Cone& cone) {
  const auto is_clamp = [&](const Node* node) { return is_any(*node->op, {"Relu", "Clip"}); };
  return cone.nodes.size() >= 2 && quantization_of(graph, *cone.nodes.front()) &&
         quantization_of(graph, *cone.nodes.back()) &&
         std::all_of(cone.nodes.begin() + 1, cone.nodes.end() - 1, is_clamp);
}

bool follows_max_of_bytes(const GraphView& graph, const Cone& cone) {
  const Node* producer = graph.producer(cone.origin);
  const auto* pool = producer ? producer->as<FusedPool>() : nullptr;
  return pool && pool->params().picks_bytes() && graph.use_count(cone.origin) == 1;
}

Tensor scalar_operand(const GraphView& graph, ValueId value) {
  const Tensor tensor = graph.constant(value) ? *graph.constant(value) : float_constant(graph, value);
  return tensor.defined() ? tensor.reshaped({}) : tensor;
}

/// Runs the nodes themselves on every byte, so that the table rounds exactly as they do.
std::optional<LookupTable> compute_table(const GraphView& graph, const Cone& cone) {
  Tensor bytes(graph.type_of(cone.origin), {kEntries});
  std::iota(bytes.data<std::uint8_t>(), bytes.data<std::uint8_t>() + kEntries, std::uint8_t{0});
  std::map<ValueId, Tensor> known = {{cone.origin, bytes}};
  for (auto node = cone.nodes.rbegin(); node != cone.nodes.rend(); ++node) {
    std::vector<Tensor> inputs;
    for (const ValueId input : (*node)->inputs) {
      inputs.push_back(known.contains(input) ? known[input] : scalar_operand(graph, input));
      if (input != kNoValue && !inputs.back().defined()) return std::nullopt;
    }
    const auto results = try_evaluate(*(*node)->op, inputs);
    if (!results) return std::nullopt;
    known[(*node)->outputs[0]] = results->front();
  }
  const Tensor& result = known[cone.nodes.front()->outputs[0]];
  if (result.size() != kEntries) return std::nullopt;
  LookupTable table{result.type()};
  std::memcpy(table.bytes.data(), result.data(), table.bytes.size());
  return table;
}

bool is_identity(const LookupTable& table, DType input) {
  LookupTable identity{input};
  std::iota(identity.bytes.begin(), identity.bytes.end(), std::uint8_t{0});
  return table == identity;
}

}  // namespace

Outcome tabulate(const GraphView& graph, const Node& node) {
  if (!is_8bit(graph.type_of(node.outputs[0])) || node.as<FusedPointwise>()) return {};
  const auto cone = find_cone(graph, node);
  const auto table = cone ? compute_table(graph, *cone) : std::nullopt;
  if (!cone || !table) return {};
  const Quantization bytes{graph.type_of(cone->origin), 1, 0};
  if (is_identity(*table, bytes.type)) {
    // For example, an Add of a scalar that only shifts the zero point. Its sources pass to the pointwise node
    // before it.
    Patch patch = forward(graph, node, cone->origin);
    const Node* producer = graph.producer(cone->origin);
    if (producer && is_pointwise(graph, *producer)) patch.set_heir(*producer);
    return patch;
  }
  if (is_only_clamp(graph, *cone) && !follows_max_of_bytes(graph, *cone)) return {};

  // Named after the function rather than the quantization that ends it.
  const bool ends_function =
      node.op->is("QuantizeLinear") && cone->nodes.size() > 1 && graph.use_count(node.inputs[0]) == 1;
  const Node* main = ends_function ? cone->nodes[1] : &node;
  const PointwiseParams params{bytes, {{}, bytes, table}};
  return substitute(graph, node, *main, std::make_shared<FusedPointwise>(params), {cone->origin});
}

}  // namespace blocq
