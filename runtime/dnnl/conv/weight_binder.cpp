#include "runtime/dnnl/conv/weight_binder.h"

#include "base/memory.h"
#include "base/text.h"
#include "ops/support/cast.h"
#include "ops/support/shapes.h"
#include "runtime/dnnl/threads.h"
#include "runtime/step/packed_weight.h"

namespace blocq::onednn {
namespace {

Descriptor plain_like(const Descriptor& blocked) {
  const Shape dims = blocked.get_dims();
  const PerAxis strides = strides_of(dims);
  return {dims, blocked.get_data_type(), Shape(strides.begin(), strides.begin() + std::ssize(dims))};
}

void reorder(const Descriptor& from, const Tensor& input, const Descriptor& to, Tensor& output) {
  const Concurrency concurrency(thread_count());
  dnnl::memory source(from, engine(), const_cast<void*>(input.data()));
  dnnl::memory destination(to, engine(), output.data());
  dnnl::stream stream = make_stream();
  create_primitive(dnnl::reorder::primitive_desc(source, destination))
      .execute(stream, {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, destination}});
  stream.wait();
}

/// False if the layout is opaque, or if a buffer of corrections follows the elements.
bool holds_only_elements(const Descriptor& descriptor) {
  return descriptor.get_format_kind() == dnnl::memory::format_kind::blocked &&
         descriptor.get_size() == element_count(descriptor.get_padded_dims()) *
                                      dnnl::memory::data_type_size(descriptor.get_data_type());
}

}  // namespace

WeightBinder::WeightBinder(const StepRequest& request, const Convolution& convolution,
                           dnnl::primitive_desc best, std::string form)
    : request_(request),
      problem_(convolution.problem),
      description_(std::move(best)),
      form_(std::move(form)) {
  // A rounded weight can't stand in for the model's own.
  if (problem_.weight_type() == DType::BFloat16) form_ += " bfloat16";
  // A kernel's code may be as long as its scratchpad, and take seconds to generate.
  require_within_memory_limit(description_.scratchpad_desc().get_size(), request.memory_limit);
  const Tensor& zero_point = request.inputs[kWeightZeroPoint].constant;
  const Descriptor wanted = description_.weights_desc();
  // oneDNN may want another layout for other shapes. If the same kernel accepts the layout of the weight's
  // first plan, that saves a second copy.
  const auto first =
      request.weight->form<Descriptor>(zero_point, str("dnnl", form_, " first ", wanted.get_dims()),
                                       [&] { return description_.weights_desc(); });
  if (*first == wanted || reads_stored_weight(wanted) || request.weight->has_form(zero_point, key(wanted, 0)))
    return;
  const dnnl::primitive_desc other = convolution.describe(*first);
  if (other && std::string_view(other.impl_info_str()) == description_.impl_info_str()) description_ = other;
}

std::string WeightBinder::layout_text() const {
  const std::optional<Layout> layout =
      layout_of(description_.weights_desc(), problem_, contraction_of(request_));
  return layout ? layout->text() : "opaque";
}

Tensor WeightBinder::weight(std::size_t index, FunctionRef<Tensor()> plain) const {
  const Descriptor descriptor = description_.weights_desc();
  PackedWeight& weight = *request_.weight;
  if (reads_stored_weight(descriptor)) return weight.stored();
  Tensor bytes =
      *weight.form<Tensor>(request_.inputs[kWeightZeroPoint].constant, key(descriptor, index), [&] {
        Tensor reordered(DType::UInt8, {static_cast<std::int64_t>(descriptor.get_size())});
        reorder(plain_like(descriptor), cast(plain(), problem_.weight_type()), descriptor, reordered);
        return reordered;
      });
  if (form_.empty() && holds_only_elements(descriptor)) {
    weight.hand_over([bytes, descriptor, type = problem_.weight_type(),
                      shape = contraction_of(request_).weight_shape(request_.inputs[kWeight].shape)] {
      Tensor logical(type, shape);
      reorder(descriptor, bytes, plain_like(descriptor), logical);
      return logical;
    });
  }
  return bytes;
}

bool WeightBinder::reads_stored_weight(const Descriptor& descriptor) const {
  const Contraction& op = contraction_of(request_);
  const std::optional<Packing>& packing = request_.weight->packing();
  if (!form_.empty() || !packing || !holds_only_elements(descriptor)) return false;
  const std::optional<Layout> layout = layout_of(descriptor, problem_, op);
  const Shape& shape = packing->logical_shape;
  if (!layout || layout->axes() != packing->layout.axes()) return false;
  if (layout->padded_shape(shape) != packing->layout.padded_shape(shape)) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (layout->offsets(shape, axis) != packing->layout.offsets(shape, axis)) return false;
  }
  return true;
}

std::string WeightBinder::key(const Descriptor& descriptor, std::size_t index) const {
  const std::vector<std::uint8_t> blob = Descriptor(descriptor).get_blob();
  return str("dnnl", form_, ' ', index, ' ', std::string(blob.begin(), blob.end()));
}

}  // namespace blocq::onednn
