#include "runtime/plan/lower/movement.h"

#include <algorithm>
#include <numeric>

#include "ir/registry.h"
#include "ir/traits.h"
#include "runtime/kernels/copy_rows.h"
#include "runtime/plan/lower/fallback.h"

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

// Whether it is certain what the producer's rows are, which run along the last axis in memory. A tensor that
// is held in both orders may have been written in either, and the two can differ in that axis.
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
    const BufferId held = node.builder.read(*input, order);
    const std::optional<Cut>& cut = node.builder.cut_of(held);
    const Cut from = cut && cut->rows == rows ? *cut : Cut{held, rows, bytes};
    node.add_step(make_copy_rows_step({rows, bytes, from.stride, row_length * size}), {from.source}, {part});
  }
}

// The outputs of a Split or Slice along one axis only name rows of its input.
bool lower_cuts(const Lowering& node) {
  const std::vector<Ints> corners = node.op->corners_in_input(node.input_tensors());
  PlanTensor& input = *node.inputs[0];
  const Order order = input.only_channels_last() ? Order::ChannelsLast : Order::RowMajor;
  const Ints axes = memory_axes(input.shape.size(), order);
  const auto is_cut = [&](std::int64_t axis) { return node.outputs[0]->shape[axis] != input.shape[axis]; };
  if (corners.empty() || std::ranges::count_if(axes, is_cut) != 1) return false;

  const auto axis = std::ranges::find_if(axes, is_cut);
  const Shape shape = memory_shape(input.shape, order);
  const std::int64_t rows = element_count({shape.begin(), shape.begin() + (axis - axes.begin())});
  const std::size_t stride = input.byte_size() / rows;
  const BufferId whole = node.builder.read(input, order);
  for (std::size_t i = 0; i < corners.size(); ++i) {
    const BufferId first_row = node.builder.part_of(whole, stride / input.shape[*axis] * corners[i][*axis]);
    node.builder.alias(*node.outputs[i], order, Cut{first_row, rows, stride});
  }
  node.set_kernel("view");
  return true;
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

// Runs an operator on channels-last memory, if it can restate its parameters for those axes.
bool lower_channels_last(Lowering node) {
  const std::optional<Restatement> restated = node.op->for_permuted_axes(
      memory_axes(node.inputs[0]->shape.size(), Order::ChannelsLast), node.input_tensors());
  if (!restated) return false;
  for (const auto& [index, constant] : restated->inputs) {
    while (node.inputs.size() <= index) node.inputs.push_back(node.builder.add_constant({}));
    node.inputs[index] = node.builder.add_constant(constant);
  }
  node.op = make_op(restated->spec);
  lower_to_portable(node, Order::ChannelsLast);
  return true;
}

}  // namespace

bool moves_in_region(const Op& op) {
  return op.is_view() || op.is("Concat") || op.is("Transpose") || op.is("Split") || op.is("Slice");
}

bool lower_movement(const Lowering& node) {
  if (node.op->is("Concat")) {
    lower_concat(node);
    return true;
  }
  if (node.op->is("Transpose")) return lower_transpose(node);
  return lower_cuts(node) || (node.inputs[0]->only_channels_last() && lower_channels_last(node));
}

}  // namespace blocq
