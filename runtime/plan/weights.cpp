#include "runtime/plan/weights.h"

#include <algorithm>
#include <map>

#include "ops/fused/contraction.h"
#include "partition/byte_shift.h"

namespace blocq {
namespace {

bool has_packed_weight(const Graph& graph, const Node& node) {
  if (node.region == kNoRegion || (!node.as<FusedConv>() && !node.as<FusedDense>())) return false;
  const Tensor* weight = graph.constant(node.inputs[kWeight]);
  return weight && weight->size() > 0;
}

}  // namespace

PackedWeights take_weights(Graph& graph) {
  PackedWeights weights(graph.nodes.size());
  std::map<ValueId, std::shared_ptr<PackedWeight>> first_of_value;
  std::vector<int> other_uses = count_uses(graph);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!has_packed_weight(graph, node)) continue;
    const ValueId id = node.inputs[kWeight];
    Tensor& constant = graph.values[id].constant;
    const std::optional<Packing>& packing = node.as<Contraction>()->common().packing;
    std::shared_ptr<PackedWeight>& first = first_of_value[id];
    if (!first) first = std::make_shared<PackedWeight>(constant, packing);
    // Nodes that share a stored tensor might read it under different packings.
    weights[i] = first->packing() == packing ? first : std::make_shared<PackedWeight>(constant, packing);
    if (weights[i] == first && --other_uses[id] == 0)
      constant = placeholder(constant.type(), constant.shape());
  }
  return weights;
}

void put_back_weights(Graph& graph, const PackedWeights& legalized) {
  // Legalization adds other nodes, but keeps these layers in their order.
  auto next = legalized.begin();
  for (const Node& node : graph.nodes) {
    if (!has_packed_weight(graph, node)) continue;
    next = std::find_if(next, legalized.end(), [](const auto& weight) { return weight != nullptr; });
    const PackedWeight& weight = **next++;
    Tensor& constant = graph.values[node.inputs[kWeight]].constant;
    if (constant.data()) continue;
    const Tensor stored = weight.stored();
    constant = stored.type() == constant.type() ? stored : shift_by_128(stored, weight.packing());
  }
}

}  // namespace blocq
