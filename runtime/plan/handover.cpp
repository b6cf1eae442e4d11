#include "runtime/plan/handover.h"

#include <cstring>

#include "runtime/plan/plan.h"

namespace blocq {

Handover::Handover(const Graph& graph, const Segmentation& segmentation, std::span<const Tensor> inputs)
    : graph_(graph),
      segmentation_(segmentation),
      tensors_(segmentation.slot_readers.size()),
      readers_left_(segmentation.slot_readers),
      delivered_(graph.outputs.size()) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (readers_left_[segmentation.slots[graph.inputs[i]]] > 0) (*this)[graph.inputs[i]] = inputs[i];
  }
}

std::vector<Tensor> Handover::gather(const std::vector<ValueId>& ids) const {
  std::vector<Tensor> gathered;
  gathered.reserve(ids.size());
  for (const ValueId id : ids) {
    const Tensor* constant = graph_.constant(id);
    gathered.push_back(id == kNoValue ? Tensor() : constant ? *constant : tensors_[segmentation_.slots[id]]);
  }
  return gathered;
}

std::vector<Tensor> Handover::start(const Segment& segment) {
  std::vector<Tensor> inputs =
      gather(segment.dynamic ? graph_.nodes[segment.first_node].inputs : segment.inputs);
  for (const ValueId id : segment.inputs) {
    if (--readers_left_[segmentation_.slots[id]] == 0) (*this)[id] = {};
  }
  return inputs;
}

void Handover::move_out_of(const void* memory, std::size_t bytes) {
  for (Tensor& tensor : tensors_) {
    if (tensor.defined() && overlaps(tensor.data(), tensor.byte_size(), memory, bytes))
      tensor = tensor.clone();
  }
}

void* Handover::allocate_final(const OutputAllocator& allocate, std::size_t output, DType type,
                               const Shape& shape) {
  void* memory = allocate_output(allocate, output, type, shape);
  move_out_of(memory, element_count(shape) * element_size(type));
  delivered_[output] = true;
  return memory;
}

void Handover::deliver_rest(const OutputAllocator& allocate) {
  for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
    if (delivered_[i]) continue;
    const Tensor outline = gather({graph_.outputs[i]})[0];
    void* memory = allocate_final(allocate, i, outline.type(), outline.shape());
    if (outline.size() > 0) std::memcpy(memory, gather({graph_.outputs[i]})[0].data(), outline.byte_size());
  }
}

}  // namespace blocq
