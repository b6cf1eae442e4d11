#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "runtime/step/packed_weight.h"

namespace blocq {

/// By node. Null but for the convs and dense layers of regions.
using PackedWeights = std::vector<std::shared_ptr<PackedWeight>>;

/// Gives the layers that read the same elements one weight, in whichever graph of a model they are.
class WeightStore {
 public:
  WeightStore() = default;
  /// Hands out another program's weights instead, for a copy of that program's graph.
  explicit WeightStore(PackedWeights borrowed) : borrowed_(std::move(borrowed)) {}

  /// Takes the weights of a graph's own layers. A constant that nothing else reads stays in the graph only as
  /// a placeholder.
  PackedWeights take(Graph& graph);

 private:
  PackedWeights borrowed_;
  std::size_t next_borrowed_ = 0;
  /// By their elements' address, and their type, shape and packing.
  std::map<std::pair<const void*, std::string>, std::shared_ptr<PackedWeight>> weights_;
};

/// Leaves those placeholders in a graph and its bodies.
void take_weights(Graph& graph);

/// Undoes take_weights() with the weights of the graph's legalized copy: its own layers', then each body's.
void put_back_weights(Graph& graph, const PackedWeights& legalized);

}  // namespace blocq
