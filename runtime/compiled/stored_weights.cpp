#include "runtime/compiled/stored_weights.h"

#include <map>

#include "base/dtype.h"
#include "ir/bodies.h"
#include "ops/fused/contraction.h"

namespace blocq::compiled {
namespace {

bool pads_little(const Layout& layout, const Shape& shape) {
  constexpr std::int64_t kNegligible = 4096;
  const std::int64_t size = element_count(shape);
  return element_count(layout.padded_shape(shape)) <= std::max(size + size / 2, kNegligible);
}

// The first choice is what the 8-bit kernels read, so that loading need not repack.
Layout stored_layout(bool dense, DType type, const Shape& shape) {
  const std::string axes = dense ? std::string(kDenseAxes) : conv_axes(shape.size() - 2);
  const std::string channels_last = dense ? axes : str('O', axes.substr(2), 'I');
  Strings choices = dense ? Strings{"16n4c", "16n", "4c"} : Strings{"16o4i", "16o", "4i"};
  if (!dense && (!is_8bit(type) || shape[1] == 1)) choices.erase(choices.begin());
  for (const std::string& blocks : choices) {
    Layout layout = Layout::parse(channels_last + blocks, axes);
    if (pads_little(layout, shape)) return layout;
  }
  return Layout::plain(axes);
}

// Weights on the fallback stay plain, which is how it reads them.
std::optional<Packing> stored_packing(const Node& node, const Contraction& op, const Tensor& weight) {
  const Shape& shape = op.weight_shape(weight.shape());
  const bool dense = node.as<FusedDense>() != nullptr && shape.size() == 2;
  const bool conv = node.as<FusedConv>() != nullptr && shape.size() >= 3 && shape.size() <= 5;
  if (node.region == kNoRegion || !(dense || conv)) return std::nullopt;
  return Packing{stored_layout(dense, weight.type(), shape), shape};
}

}  // namespace

Graph with_stored_layouts(Graph graph) {
  std::map<std::pair<ValueId, std::string>, ValueId> repacked;
  for (Node& node : graph.nodes) {
    const auto* op = node.as<Contraction>();
    const Tensor* weight = op ? graph.constant(node.input(kWeight)) : nullptr;
    if (!weight) continue;
    ContractionParams params = op->common();
    params.packing = stored_packing(node, *op, *weight);
    if (params.packing == op->common().packing) continue;

    ValueId& id = node.inputs[kWeight];
    const auto [entry, added] =
        repacked.try_emplace({id, params.packing ? params.packing->layout.text() : ""});
    if (added) {
      const Tensor logical = op->logical_weight(*weight);
      entry->second = graph.add_constant(graph.values[id].name,
                                         params.packing ? pack(logical, params.packing->layout) : logical);
    }
    id = entry->second;
    node.op = op->with(std::move(params));
  }
  change_bodies(graph, [](Graph& body) { body = with_stored_layouts(std::move(body)); });
  return graph;
}

}  // namespace blocq::compiled
