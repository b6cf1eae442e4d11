#pragma once

#include <span>
#include <vector>

#include "blocq/session.h"
#include "runtime/plan/segment.h"

namespace blocq {

/// The tensors that pass between the segments of one call, each dropped after its last reader.
class Handover {
 public:
  Handover(const Graph& graph, const Segmentation& segmentation, std::span<const Tensor> inputs);

  Tensor& operator[](ValueId id) { return tensors_[segmentation_.slots[id]]; }
  std::vector<Tensor> gather(const std::vector<ValueId>& ids) const;
  /// Takes the segment's inputs for the last time, if no later one reads them.
  std::vector<Tensor> start(const Segment& segment);

  /// The caller's memory for a graph output that the current segment writes and nothing else reads.
  void* allocate_final(const OutputAllocator& allocate, std::size_t output, DType type, const Shape& shape);
  /// Copies the other outputs.
  void deliver_rest(const OutputAllocator& allocate);

 private:
  /// A tensor that is still needed may be an input, or a view of one, and so lie where an output is to go.
  void move_out_of(const void* memory, std::size_t bytes);

  const Graph& graph_;
  const Segmentation& segmentation_;
  std::vector<Tensor> tensors_;
  std::vector<int> readers_left_;
  std::vector<bool> delivered_;
};

}  // namespace blocq
