#include "ops/attention/shape.h"

#include <algorithm>
#include <utility>

#include "ir/registry.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
using Repeat = AttentionOperand::Repeat;
enum Axis : std::uint8_t { kBatch, kHead, kRow, kColumn };

constexpr std::array<std::string_view, 3> kLetters = {"Q", "K", "V"};

/// A tensor with the four axes above.
struct View {
  Shape sizes = {1, 1, 1, 1};
  AttentionShape::Strides strides;
};

/// A view of a row-major tensor of shape `stored`, transposed by `order`. With 3 axes, the batch is 1.
View view_of(const Shape& stored, const Ints& order) {
  const PerAxis stored_strides = broadcast_strides(stored, std::ssize(stored));
  View view;
  std::array<std::int64_t, 4> strides{};
  for (std::size_t axis = 4 - order.size(); const std::int64_t source : order) {
    view.sizes[axis] = stored[source];
    strides.at(axis++) = stored_strides[source];
  }
  view.strides = {strides[kBatch], strides[kHead], strides[kRow], strides[kColumn]};
  return view;
}

Shape with_axis_after_heads(Shape shape) {
  shape.insert(shape.begin() + kRow, 1);
  return shape;
}

OpPtr reshape_of(Repeat repeat) {
  return make_op("Reshape", {{"allowzero", std::int64_t{repeat == Repeat::ZeroIsZero}}});
}

/// Applies AttentionOperand::repeat to the view. Returns false if it does more than repeat each head.
bool apply_repeat(View& view, Repeat repeat, const Tensor& expansion, const Tensor& target) {
  const auto result_of = [](const OpPtr& op, const Shape& data, const Tensor& shape) {
    return op->result_shapes(std::vector{placeholder(DType::Float32, data), shape})[0];
  };
  const Shape before = view.sizes;
  Shape expanded = result_of(make_op("Expand"), with_axis_after_heads(before), expansion);
  view.sizes = result_of(reshape_of(repeat), expanded, target);
  if (view.sizes.size() != 4) fail("repeating heads gives ", view.sizes, ", which does not have 4 axes");
  if (expanded.size() != 5 || expanded[kRow] == 0) return false;
  view.strides.group = std::exchange(expanded[kRow], 1);
  return expanded == with_axis_after_heads(before) &&
         view.sizes ==
             Shape{before[kBatch], before[kHead] * view.strides.group, before[kRow], before[kColumn]};
}

void group_heads(View& view, std::int64_t query_heads) {
  const std::int64_t own = view.sizes[kHead];
  if (own == query_heads) return;
  if (own == 0 || query_heads % own != 0)
    fail("Q's ", query_heads, " heads are no multiple of the ", own, " of K or V");
  view.strides.group *= std::max<std::int64_t>(query_heads / own, 1);
  view.sizes[kHead] = query_heads;
}

}  // namespace

AttentionShape::AttentionShape(const AttentionParams& params, Inputs inputs) {
  const std::int64_t rank = std::ssize(params.result_axes);
  std::array<View, 3> views;
  Shape groups;
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    const AttentionOperand& operand = params.operands[i];
    require_rank(inputs[i], rank, kLetters[i]);
    if (inputs.has(kFirstFactor + i))
      require_one_element(inputs[kFirstFactor + i], str("the factor of ", kLetters[i]));
    View& view = views[i] = view_of(inputs[i].shape(), operand.axes);
    if (operand.repeat != Repeat::No) {
      const std::size_t first = FusedAttention::expansion_input(i);
      has_strides &= apply_repeat(view, operand.repeat, inputs[first], inputs[first + 1]);
    }
    if (params.grouped) group_heads(view, views[kQuery].sizes[kHead]);
    groups = broadcast_shapes(groups, {view.sizes[kBatch], view.sizes[kHead]});
    operands[i] = view.strides;
  }
  if (inputs.has(kCausalOffset)) require_one_element(inputs[kCausalOffset], "the causal offset");

  Shape scores = {groups[0], groups[1], views[kQuery].sizes[kRow], views[kKey].sizes[kRow]};
  keys = views[kValue].sizes[kRow];
  has_no_keys = keys == 0;
  for (std::size_t step = 0; step < params.steps.size(); ++step) {
    const Tensor& input = inputs[kFirstStepInput + step];
    if (!input.defined()) continue;
    if (!params.steps[step].masks()) {
      require_one_element(input, "a factor of the scores");
      continue;
    }
    if (input.rank() > rank) fail("the mask ", input.shape(), " has more than ", rank, " axes");
    const PerAxis strides = broadcast_strides(input.shape(), 4);
    masks[step] = {strides[kBatch], strides[kHead], strides[kRow], strides[kColumn]};
    Shape mask = input.shape();
    if (params.short_masks && !mask.empty() && mask.back() < scores[kColumn])
      keys = std::min(keys, std::exchange(mask.back(), 1));
    scores = broadcast_shapes(scores, mask);
  }
  features = views[kQuery].sizes[kColumn];
  if (features != views[kKey].sizes[kColumn] || scores[kColumn] != views[kValue].sizes[kRow]) {
    fail("Q ", inputs[kQuery].shape(), ", K ", inputs[kKey].shape(), " and V ", inputs[kValue].shape(),
         " do not fit together");
  }
  batches = scores[kBatch];
  heads = scores[kHead];
  queries = scores[kRow];
  value_features = scores[kColumn] = views[kValue].sizes[kColumn];

  Ints back(rank);
  for (const std::int64_t axis : params.result_axes) {
    back[axis] = std::ssize(result);
    result.push_back(scores[4 - rank + axis]);
  }
  output = view_of(result, back).strides;
}

std::int64_t AttentionShape::score_count() const {
  return saturating_multiply(saturating_multiply(batches, heads), saturating_multiply(queries, keys));
}

Tensor repeated(const AttentionParams& params, std::size_t operand, const Tensor& heads_first,
                Inputs inputs) {
  const std::size_t first = FusedAttention::expansion_input(operand);
  const Tensor unsqueezed = heads_first.reshaped(with_axis_after_heads(heads_first.shape()));
  const Tensor expanded = make_op("Expand")->evaluate(std::vector{unsqueezed, inputs[first]})[0];
  return reshape_of(params.operands.at(operand).repeat)
      ->evaluate(std::vector{expanded, inputs[first + 1]})[0];
}

}  // namespace blocq
