#include "runtime/plan/weights.h"

#include "ir/bodies.h"
#include "ops/fused/contraction.h"
#include "partition/byte_shift.h"

namespace blocq {
namespace {

bool has_packed_weight(const Graph& graph, const Node& node) {
  if (node.region == kNoRegion || (!node.as<FusedConv>() && !node.as<FusedDense>())) return false;
  const Tensor* weight = graph.constant(node.inputs[kWeight]);
  return weight && weight->size() > 0;
}

void put_back(Graph& graph, PackedWeights::const_iterator& next) {
  // Legalization adds other nodes, but keeps these layers in their order.
  for (const Node& node : graph.nodes) {
    if (!has_packed_weight(graph, node)) continue;
    const PackedWeight& weight = **next++;
    Tensor& constant = graph.values[node.inputs[kWeight]].constant;
    if (constant.data()) continue;
    const Tensor stored = weight.stored();
    constant = stored.type() == constant.type() ? stored : shift_by_128(stored, weight.packing());
  }
  change_bodies(graph, [&](Graph& body) { put_back(body, next); });
}

}  // namespace

PackedWeights WeightStore::take(Graph& graph) {
  PackedWeights weights(graph.nodes.size());
  std::map<ValueId, const PackedWeight*> first_of_value;
  std::vector<int> other_uses = count_uses(graph);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!has_packed_weight(graph, node)) continue;
    if (!borrowed_.empty()) {
      weights[i] = borrowed_.at(next_borrowed_++);
      continue;
    }
    const ValueId id = node.inputs[kWeight];
    Tensor& constant = graph.values[id].constant;
    const std::optional<Packing>& packing = node.as<Contraction>()->common().packing;
    const std::string reading = packing ? str(packing->layout.text(), packing->logical_shape) : "";
    std::shared_ptr<PackedWeight>& weight =
        weights_[{constant.data(), str(constant.type(), constant.shape(), reading)}];
    if (!weight) weight = std::make_shared<PackedWeight>(constant, packing);
    weights[i] = weight;
    // Nodes that share a stored tensor might read it under different packings.
    const bool like_first = first_of_value.try_emplace(id, weight.get()).first->second == weight.get();
    if (like_first && --other_uses[id] == 0) constant = placeholder(constant.type(), constant.shape());
  }
  return weights;
}

void take_weights(Graph& graph) {
  WeightStore().take(graph);
  change_bodies(graph, [](Graph& body) { take_weights(body); });
}

void put_back_weights(Graph& graph, const PackedWeights& legalized) {
  auto next = legalized.begin();
  put_back(graph, next);
}

}  // namespace blocq
