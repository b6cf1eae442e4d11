#pragma once

#include <span>
#include <vector>

#include "blocq/session.h"
#include "runtime/plan/segment.h"

namespace blocq {

/// Replaces those of `tensors` that lie where `output` is to be written by copies.
void move_out_of(const Tensor& output, std::span<Tensor> tensors);

/// The tensors that pass between the segments of one call, each dropped after its last reader.
class Handover {
 public:
  /// Without `allocate`, it serves only to pass placeholders along.
  Handover(const Graph& graph, const Segmentation& segmentation, std::span<const Tensor> inputs,
           const OutputAllocator* allocate = nullptr);

  Tensor& operator[](ValueId id) { return tensors_[segmentation_.slots[id]]; }
  std::vector<Tensor> gather(const std::vector<ValueId>& ids) const;
  /// Returns the segment's inputs, and drops those that no later segment reads.
  std::vector<Tensor> start(const Segment& segment);

  bool is_output(ValueId id) const { return segmentation_.output_of[id] >= 0; }
  /// Memory for a value that is about to be written: the caller's if it is an output of the graph.
  Tensor place(ValueId id, DType type, const Shape& shape);
  /// Copies the outputs that were not written in place.
  void deliver_rest();

 private:
  Tensor place_output(std::size_t output, DType type, const Shape& shape);

  const Graph& graph_;
  const Segmentation& segmentation_;
  const OutputAllocator* allocate_;
  std::vector<Tensor> tensors_;
  std::vector<int> readers_left_;
  std::vector<bool> delivered_;
};

}  // namespace blocq
