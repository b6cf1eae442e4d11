#include "partition/signedness.h"

#include <numeric>

#include "base/dtype.h"
#include "ir/traits.h"
#include "ops/fused/pool.h"
#include "partition/disjoint_sets.h"

namespace blocq {
namespace {

/// Such a pool works directly on bytes, which it can do only while its input and output keep the same type.
bool pools_without_requantizing(const Node& node) {
  const auto* pool = node.as<FusedPool>();
  if (!pool) return false;
  const PoolParams& params = pool->params();
  return params.input && params.input == params.epilogue.output && !params.epilogue.table;
}

}  // namespace

const Contraction* quantized_contraction(const Graph& graph, const Node& node) {
  const bool quantized =
      is_8bit(graph.type_of(node.input(kData))) && is_8bit(graph.type_of(node.input(kWeight)));
  return node.region != kNoRegion && quantized ? node.as<Contraction>() : nullptr;
}

std::vector<std::size_t> moved_inputs(const Graph& graph, const Node& node) {
  if (node.region == kNoRegion || !is_8bit(graph.type_of(node.input(0)))) return {};
  const Traits traits = node.op->traits();
  if (traits.movement == Movement::No) return {};
  if (traits.movement == Movement::Joins) {
    std::vector<std::size_t> all(node.inputs.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  if (traits.fill_input) return {0, *traits.fill_input};
  // A fill value that is an attribute cannot be shifted.
  if (traits.movement == Movement::Fills) return {};
  return {0};
}

std::vector<bool> values_to_shift(const Graph& graph, DType data_type) {
  DisjointSets groups(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.region == kNoRegion) continue;
    const std::vector<std::size_t> moved = moved_inputs(graph, node);
    for (const std::size_t index : moved) {
      const ValueId input = node.input(index);
      if (input != kNoValue && !graph.constant(input)) groups.join(input, node.outputs[0]);
    }
    if (pools_without_requantizing(node)) groups.join(node.inputs[0], node.outputs[0]);
    if (moved.empty() && !node.as<Contraction>()) continue;
    for (const ValueId output : node.outputs) groups.join(output, node.outputs[0]);
  }

  std::vector<bool> shift(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!quantized_contraction(graph, node)) continue;
    if (graph.type_of(node.inputs[kData]) != data_type) shift[groups.find(node.inputs[kData])] = true;
    if (graph.type_of(node.inputs[kWeight]) != DType::Int8) shift[groups.find(node.inputs[kWeight])] = true;
    // Only an unsigned residual is added while the sums are still in registers.
    for (std::size_t i = kFirstEpilogueOperand; i < node.inputs.size(); ++i) {
      const ValueId operand = node.inputs[i];
      if (data_type == DType::UInt8 && graph.type_of(operand) == DType::Int8 && !graph.constant(operand))
        shift[groups.find(operand)] = true;
    }
  }
  for (ValueId value = 0; value < std::ssize(shift); ++value) shift[value] = shift[groups.find(value)];
  return shift;
}

}  // namespace blocq
