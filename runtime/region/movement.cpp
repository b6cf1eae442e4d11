#include "runtime/region/movement.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/dtype.h"
#include "ir/registry.h"
#include "runtime/fallback/lower.h"
#include "runtime/kernels/copy_rows.h"

namespace blocq {
namespace {

// The operator's own shape rule has checked the axis.
std::int64_t place_in_memory(std::int64_t axis, std::size_t rank, Order order) {
  const Ints axes = memory_axes(rank, order);
  return std::ranges::find(axes, axis < 0 ? axis + std::ssize(axes) : axis) - axes.begin();
}

Ints places_channels_last(Ints axes, std::size_t rank) {
  for (std::int64_t& axis : axes) axis = place_in_memory(axis, rank, Order::ChannelsLast);
  return axes;
}

// A kernel's rows run along the last axis in memory. Where both orders lie alike, the kernel may have meant
// the other one, whose rows have another length.
bool has_rows_of_one_length(const PlanTensor& tensor) {
  const bool in_both = tensor.held_as(Order::RowMajor) && tensor.held_as(Order::ChannelsLast);
  return !in_both || memory_shape(tensor.shape, Order::ChannelsLast).back() == tensor.shape.back();
}

// Producers write straight into the result where they can; the other inputs are copied.
void lower_concat(const Lowering& node) {
  PlanTensor& output = *node.outputs[0];
  const bool channels_last = std::ranges::any_of(node.inputs, &PlanTensor::only_channels_last);
  const Order order = channels_last ? Order::ChannelsLast : Order::RowMajor;
  const Shape shape = memory_shape(output.shape, order);
  const std::int64_t axis =
      place_in_memory(node.op->spec().attributes.get<std::int64_t>("axis", 1), shape.size(), order);
  const std::int64_t rows = element_count({shape.begin(), shape.begin() + axis});
  const std::int64_t row_length = element_count(shape) / rows;
  const std::size_t size = element_size(output.type);
  // A kernel can leave gaps only between its rows.
  const bool gaps_between_rows = axis + 1 == std::ssize(shape);

  node.set_kernel("blocq:concat");
  const BufferId whole = node.builder.write(output, order);
  std::size_t offset = 0;
  for (PlanTensor* input : node.inputs) {
    const std::size_t bytes = element_count(input->shape) / rows * size;
    if (bytes == 0) continue;
    const BufferId part = node.builder.part_of(whole, offset);
    offset += bytes;
    if ((rows == 1 || (gaps_between_rows && has_rows_of_one_length(*input))) &&
        node.builder.redirect(*input, order, part, rows == 1 ? 0 : row_length))
      continue;
    node.add_step(make_copy_rows_step(rows, bytes, row_length * size), {node.builder.read(*input, order)},
                  {part});
  }
}

// A transpose to or from channels-last is only a new name for the same memory.
bool lower_transpose(const Lowering& node) {
  const Ints* permutation = node.op->spec().attributes.find<Ints>("perm");
  if (!permutation) return false;
  PlanTensor& input = *node.inputs[0];
  const Ints channels_last = memory_axes(input.shape.size(), Order::ChannelsLast);
  Ints back(channels_last.size());
  std::iota(back.begin(), back.end(), 0);
  if (input.held_as(Order::ChannelsLast) && *permutation == channels_last) {
    node.builder.alias(*node.outputs[0], Order::RowMajor, input.buffer(Order::ChannelsLast));
  } else if (*permutation == places_channels_last(back, back.size())) {
    node.builder.alias(*node.outputs[0], Order::ChannelsLast, node.builder.read(input, Order::RowMajor));
  } else {
    return false;
  }
  node.set_kernel("view");
  return true;
}

// Restates an operator's per-axis parameters for the axes of channels-last memory.
class AxisMover {
 public:
  explicit AxisMover(Lowering node)
      : node_(std::move(node)), spec_(node_.op->spec()), rank_(node_.inputs[0]->shape.size()) {}

  bool move() {
    const Op& op = *node_.op;
    if (op.is("DynamicQuantizeLinear")) return true;
    if (op.is("Split")) {
      spec_.attributes.set("axis",
                           places_channels_last({spec_.attributes.get<std::int64_t>("axis", 0)}, rank_)[0]);
      return true;
    }
    // Older opsets have these parameters as attributes, or elsewhere among the inputs.
    if (spec_.opset < 11) return false;
    if (op.is("Slice")) return move_axes_input(3, element_count(node_.inputs[1]->shape));
    if (op.is("Pad")) return has(3) ? move_axes_input(3, 0) : move_per_axis_input(1);
    if (!op.is("Resize")) return false;
    if (const Ints* axes = spec_.attributes.find<Ints>("axes")) {
      spec_.attributes.set("axes", places_channels_last(*axes, rank_));
      return true;
    }
    return move_per_axis_input(1) && move_per_axis_input(2) && move_per_axis_input(3);
  }

  void lower() {
    node_.op = make_op(spec_);
    lower_to_portable(node_, Order::ChannelsLast);
  }

 private:
  bool has(std::size_t input) const {
    return input < node_.inputs.size() && node_.inputs[input]->present() &&
           element_count(node_.inputs[input]->shape) > 0;
  }

  void replace(std::size_t input, Tensor constant) {
    while (node_.inputs.size() <= input) node_.inputs.push_back(node_.builder.add_constant({}));
    node_.inputs[input] = node_.builder.add_constant(std::move(constant));
  }

  // An input that lists axes, and stands for the first `default_count` if left out.
  bool move_axes_input(std::size_t input, std::int64_t default_count) {
    Ints axes(default_count);
    std::iota(axes.begin(), axes.end(), 0);
    if (has(input)) {
      if (!node_.inputs[input]->constant.defined()) return false;
      axes = integers_of(node_.inputs[input]->constant);
    }
    replace(input, make_tensor({std::ssize(axes)}, places_channels_last(axes, rank_)));
    return true;
  }

  // An input of one or more lists with an entry per axis.
  bool move_per_axis_input(std::size_t input) {
    if (!has(input)) return true;
    const Tensor& lists = node_.inputs[input]->constant;
    if (!lists.defined() || lists.size() % rank_ != 0) return false;
    Tensor moved(lists.type(), lists.shape());
    const Ints axes = memory_axes(rank_, Order::ChannelsLast);
    const std::size_t size = element_size(lists.type());
    for (std::size_t i = 0; std::cmp_less(i, lists.size()); ++i) {
      const std::size_t from = i - i % rank_ + axes[i % rank_];
      std::memcpy(moved.data<std::byte>() + i * size, lists.data<std::byte>() + from * size, size);
    }
    replace(input, std::move(moved));
    return true;
  }

  Lowering node_;
  OpSpec spec_;
  std::size_t rank_;
};

}  // namespace

bool lower_movement(const Lowering& node) {
  if (node.op->is("Concat")) {
    lower_concat(node);
    return true;
  }
  if (node.op->is("Transpose")) return lower_transpose(node);
  if (!node.inputs[0]->only_channels_last()) return false;
  AxisMover mover(node);
  if (!mover.move()) return false;
  mover.lower();
  return true;
}

}  // namespace blocq
