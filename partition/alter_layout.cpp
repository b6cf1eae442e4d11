#include "partition/alter_layout.h"

#include <map>
#include <utility>

#include "ir/bodies.h"

namespace blocq {
namespace {

std::optional<Layout> wanted_layout(const Node& node, const Tensor& weight, const KernelSelector& selector,
                                    const std::optional<Layout>& dense_layout) {
  const bool dense = node.as<FusedDense>() != nullptr;
  if (dense && dense_layout) return dense_layout;
  if (node.region == kNoRegion || weight.size() == 0) return std::nullopt;
  const Contraction& op = *node.as<Contraction>();
  const Shape& shape = op.weight_shape(weight.shape());
  if (dense ? shape.size() != 2 : shape.size() < 3 || shape.size() > 5) fail("the weight has shape ", shape);
  return selector.weight_layout(op, weight.type(), shape);
}

void pack_weights(Graph& graph, const KernelSelector& selector, const std::optional<Layout>& dense_layout,
                  std::uint64_t memory_limit, std::uint64_t& padding_bytes) {
  std::vector<int> uses = count_uses(graph);
  std::map<std::pair<ValueId, std::string>, ValueId> packed;
  for (Node& node : graph.nodes) {
    const ValueId source = node.input(kWeight);
    if ((!node.as<FusedConv>() && !node.as<FusedDense>()) || !graph.constant(source)) continue;
    blaming(node, [&] {
      const Contraction& op = *node.as<Contraction>();
      const Tensor weight = *graph.constant(source);
      const std::optional<Layout> layout = wanted_layout(node, weight, selector, dense_layout);
      ContractionParams params = op.common();
      if (!layout || (params.packing && params.packing->layout == *layout)) return;

      // Nodes that share a stored tensor might read it under different packings.
      const std::string from = params.packing ? params.packing->layout.text() : "";
      params.packing = {*layout, op.weight_shape(weight.shape())};
      const auto [entry, is_new] =
          packed.try_emplace({source, str(from, params.packing->logical_shape, layout->text())});
      if (is_new) {
        const Tensor logical = op.logical_weight(weight);
        padding_bytes += (element_count(layout->padded_shape(logical.shape())) - logical.size()) *
                         element_size(logical.type());
        require_within_memory_limit(padding_bytes, memory_limit);
        const bool plain = *layout == Layout::plain(layout->axes());
        entry->second =
            graph.add_constant(graph.values[source].name, plain ? logical : pack(logical, *layout));
      }
      node.inputs[kWeight] = entry->second;
      node.op = op.with(std::move(params));
      // Freed now, so that memory never holds two copies of all the weights.
      if (--uses[source] == 0) graph.values[source].constant = {};
    });
  }
  remove_unused(graph);
  change_bodies(
      graph, [&](Graph& body) { pack_weights(body, selector, dense_layout, memory_limit, padding_bytes); });
}

}  // namespace

void alter_layout(Graph& graph, const KernelSelector& selector, const std::optional<Layout>& dense_layout,
                  std::uint64_t memory_limit) {
  std::uint64_t padding_bytes = 0;
  pack_weights(graph, selector, dense_layout, memory_limit, padding_bytes);
  share_equal_constants(graph);
}

}  // namespace blocq
