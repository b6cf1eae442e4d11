#include "runtime/plan/run/handover.h"

#include <cstring>

#include "runtime/plan/run/call_context.h"

namespace blocq {

void move_out_of(const Tensor& output, std::span<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined() && overlaps(tensor.data(), tensor.byte_size(), output.data(), output.byte_size()))
      tensor = tensor.clone();
  }
}

Handover::Handover(const Graph& graph, const Segmentation& segmentation, std::span<const Tensor> inputs,
                   const OutputAllocator* allocate)
    : graph_(graph),
      segmentation_(segmentation),
      allocate_(allocate),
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

Tensor Handover::place(ValueId id, DType type, const Shape& shape) {
  return is_output(id) ? place_output(segmentation_.output_of[id], type, shape) : Tensor(type, shape);
}

Tensor Handover::place_output(std::size_t output, DType type, const Shape& shape) {
  Tensor tensor = Tensor::view(type, shape, allocate_output(*allocate_, output, type, shape));
  // A tensor that is still needed may be an input, or a view of one.
  move_out_of(tensor, tensors_);
  delivered_[output] = true;
  return tensor;
}

void Handover::deliver_rest() {
  for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
    if (delivered_[i]) continue;
    const Tensor outline = gather({graph_.outputs[i]})[0];
    Tensor output = place_output(i, outline.type(), outline.shape());
    if (output.size() > 0)
      std::memcpy(output.data(), gather({graph_.outputs[i]})[0].data(), output.byte_size());
  }
}

}  // namespace blocq
