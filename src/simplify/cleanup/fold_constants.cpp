#include <algorithm>
#include <memory>

#include "base/memory_budget.h"
#include "ir/traits.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

/// A result may be this much larger than its inputs: enough for a Cast of 8-bit weights and for small masks.
constexpr std::int64_t kMaxGrowthFactor = 4;
constexpr std::int64_t kSmallBytes = std::int64_t{1} << 16;
/// What folding may add to the model in all.
constexpr std::int64_t kBudgetBytes = std::int64_t{1} << 31;

std::optional<std::int64_t> result_bytes(const GraphView& graph, const Node& node, Inputs inputs) {
  try {
    const std::vector<Shape> shapes = node.op->result_shapes(inputs);
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      bytes += element_count(shapes.at(i)) *
               static_cast<std::int64_t>(element_size(graph.type_of(node.outputs[i])));
    return bytes;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Weights are folded even if they grow much, since only constant weights can be offloaded.
bool is_weight(const GraphView& graph, ValueId value) {
  return std::ranges::any_of(graph.some_users(value), [&](const Node* user) {
    return user->op->is_contraction() && user->input(0) != value;
  });
}

/// A weight that is only rearranged or converted is still known by its own name.
bool keeps_name(const Node& node) {
  const Traits traits = node.op->traits();
  const bool converts = traits.elementwise == Elementwise::FirstInput ||
                        (traits.elementwise == Elementwise::AllInputs && node.inputs.size() == 1);
  return node.input(0) != kNoValue &&
         (node.op->is_view() || traits.movement == Movement::Rearranges || converts);
}

Outcome fold(const GraphView& graph, const Node& node, std::uint64_t memory_limit, std::int64_t& added) {
  // Layers are matched on DequantizeLinear, so it stays. An operator with dynamic shapes, such as Loop, may
  // take any time and give results of any size.
  if (node.op->is("DequantizeLinear") || node.op->has_dynamic_shapes()) return {};
  if (node.op->traits().runs_every_call) return {};
  const auto inputs = constant_inputs(graph, node);
  const auto bytes = inputs ? result_bytes(graph, node, *inputs) : std::nullopt;
  if (!inputs || !bytes) return {};

  std::int64_t input_bytes = 0;
  std::int64_t freed_bytes = 0;
  for (std::size_t i = 0; i < inputs->size(); ++i) {
    if (!(*inputs)[i].defined()) continue;
    const auto size = static_cast<std::int64_t>((*inputs)[i].byte_size());
    input_bytes += size;
    if (graph.use_count(node.inputs[i]) == 1) freed_bytes += size;
  }
  const std::int64_t growth = node.op->is_view() ? 0 : *bytes - freed_bytes;
  // Checked even if the node is not folded, since the result would be as large at run time.
  if (!node.op->is_view())
    require_within_memory_limit(*bytes + std::max<std::int64_t>(added, 0), memory_limit);
  const bool modest = *bytes <= kMaxGrowthFactor * input_bytes + kSmallBytes;
  if (added + growth > kBudgetBytes || (!modest && !is_weight(graph, node.outputs[0])))
    return declined("its inputs are constant, but storing its result would take ", *bytes, " bytes");

  const MemoryBudget with_temporaries(memory_limit);
  auto results = try_evaluate(*node.op, *inputs);
  if (!results) return {};
  added += growth;
  Patch patch(graph);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = graph.name_of(keeps_name(node) ? node.inputs[0] : node.outputs[i]);
    patch.replace(node.outputs[i], patch.constant(name, std::move(results->at(i))));
  }
  return patch;
}

}  // namespace

Rule fold_constants(std::uint64_t memory_limit) {
  const auto added = std::make_shared<std::int64_t>(0);
  return {"fold constants",
          [=](const GraphView& graph, const Node& node) { return fold(graph, node, memory_limit, *added); }};
}

}  // namespace blocq
