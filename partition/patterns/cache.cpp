// Turns a FusedAttention whose K and V are each a Concat of an input and new rows into a CachedAttention.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/dtype.h"
#include "ops/attention/attention.h"
#include "ops/attention/cached.h"
#include "partition/patterns/patterns.h"
#include "partition/patterns/slices.h"
#include "simplify/support/permutation.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
using Cached = CachedAttention;
using Kind = ScoreStep::Kind;

/// Each method takes in one part of the attention, and returns false if that has no cached form.
class CacheFuser {
 public:
  CacheFuser(const GraphView& graph, const Node& node)
      : graph_(graph), node_(node), from_(node.as<FusedAttention>()->params()), patch_(graph) {}

  Outcome fuse() {
    if (!take_operands() || !take_cache(kKey) || !take_cache(kValue) || !take_repeats() || !take_steps() ||
        !take_causal_offset() || !only_outputs_read_presents()) {
      return {};
    }
    const ValueId result = patch_.add(node_, std::make_shared<CachedAttention>(params_), inputs_);
    patch_.replace(node_.inputs[kKey], result + Cached::kPresentKey);
    patch_.replace(node_.inputs[kValue], result + Cached::kPresentValue);
    patch_.replace(node_.outputs[0], result);
    return std::move(patch_);
  }

 private:
  static std::optional<bool> has_tokens_first(const Ints& axes) {
    if (axes == Ints{0, 2, 1, 3}) return true;
    return axes == Ints{0, 1, 2, 3} ? std::optional(false) : std::nullopt;
  }

  bool take_operands() {
    const auto query = has_tokens_first(from_.operands[kQuery].axes);
    const auto result = has_tokens_first(from_.result_axes);
    const auto is_quantized = [](const AttentionOperand& operand) {
      return operand.quantization().has_value();
    };
    if (!query || !result || std::ranges::any_of(from_.operands, is_quantized) || from_.output ||
        !from_.weight_roundings.empty() || node_.input(kFirstFactor + kValue) != kNoValue) {
      return false;
    }
    params_ = {.tokens_first = {*query, false, false, *result},
               .scale = from_.scale,
               .causal = from_.causal,
               .short_masks = from_.short_masks,
               .zeroes_nan = from_.zeroes_nan};
    inputs_[kQuery] = node_.inputs[kQuery];
    return from_.scale != 0 && node_.inputs[kKey] != node_.inputs[kValue];
  }

  bool take_cache(std::size_t operand) {
    const Node* concat = graph_.producer(node_.inputs[operand], "Concat");
    if (!concat || concat->inputs.size() != 2 || from_.operands[operand].axes != Ints{0, 1, 2, 3})
      return false;
    const ValueId past = concat->inputs[0];
    const std::int64_t axis = integer_attribute(*concat, "axis", 0);
    if ((axis != 2 && axis != -2) || graph_.producer(past) || graph_.constant(past)) return false;
    inputs_[Cached::kPastKey + operand - kKey] = past;
    inputs_[operand] = concat->inputs[1];
    const Node* swap = graph_.producer(inputs_[operand], "Transpose");
    if (swap && permutation_of(graph_, *swap) == Ints{0, 2, 1, 3}) {
      params_.tokens_first.at(operand) = true;
      inputs_[operand] = swap->inputs[0];
    }
    return true;
  }

  /// How many times the operand's heads are repeated, or 0 unless the shapes prove that the Expand and
  /// Reshape do nothing else.
  std::int64_t repeats_of(std::size_t operand) const {
    if (from_.operands[operand].repeat == AttentionOperand::Repeat::No) return 1;
    const ValueId present = node_.inputs[operand];
    auto expansion = sizes_in(graph_, node_.input(FusedAttention::expansion_input(operand)));
    const auto target = sizes_in(graph_, node_.input(FusedAttention::expansion_input(operand) + 1));
    if (!expansion || expansion->size() != 5 || !(*expansion)[2].is_constant()) return 0;
    const std::int64_t count = (*expansion)[2].times;
    expansion->erase(expansion->begin() + 2);
    for (std::int64_t axis = 0; const Size& size : *expansion) {
      if (size != Size{present, axis++} && size != Size::constant(1)) return 0;
    }
    const std::vector<Size> repeated = {{present, 0}, {present, 1, count}, {present, 2}, {present, 3}};
    return target == repeated ? count : 0;
  }

  bool take_repeats() {
    const std::int64_t count = repeats_of(kKey);
    params_.repeats = from_.grouped ? 0 : count;
    return count > 0 && count == repeats_of(kValue) && (!from_.grouped || count == 1);
  }

  void take_factor(ValueId factor) {
    ValueId& product = inputs_[Cached::kFactor];
    const Tensor* constant = graph_.constant(factor);
    if (constant && constant->size() == 1 && std::isnormal(params_.scale * *constant->data<float>())) {
      params_.scale *= *constant->data<float>();
    } else if (factor != kNoValue) {
      read_.push_back(factor);
      product = product == kNoValue ? factor : patch_.add(node_, make_op("Mul"), {product, factor});
    }
  }

  /// Any scales, and then one mask that adds or hides.
  bool take_steps() {
    take_factor(node_.input(kFirstFactor + kQuery));
    take_factor(node_.input(kFirstFactor + kKey));
    for (std::size_t place = kFirstStepInput; const ScoreStep& step : from_.steps) {
      const ValueId input = node_.input(place++);
      if (step.kind == Kind::Round) return false;
      if (input == kNoValue) continue;
      if (inputs_[Cached::kMask] != kNoValue) return false;
      if (step.kind == Kind::Scale) {
        take_factor(input);
        continue;
      }
      if (step.kind != Kind::Add && step.fill != -std::numeric_limits<float>::infinity()) return false;
      const ValueId mask = read_.emplace_back(before_cut_to_keys(input));
      inputs_[Cached::kMask] =
          step.kind == Kind::FillWhere ? patch_.add(node_, make_op("Not"), {mask}) : mask;
    }
    return true;
  }

  /// Exporters slice one shared mask to the number of keys in every layer. Returns the mask before that
  /// Slice.
  ValueId before_cut_to_keys(ValueId mask) {
    const auto slice = last_axis_slice(graph_, mask);
    if (!slice || slice->start != Size::constant(0) || slice->end != Size{slice->end.of, 2}) return mask;
    const Node* reshape = graph_.producer(slice->end.of, "Reshape");
    const ValueId repeated_shape = node_.input(FusedAttention::expansion_input(kKey) + 1);
    const bool of_repeated = reshape && repeated_shape != kNoValue && reshape->input(1) == repeated_shape;
    if (slice->end.of != node_.inputs[kKey] && !of_repeated) return mask;
    params_.long_masks = true;
    return slice->data;
  }

  bool take_causal_offset() const {
    return !from_.causal || size_in(graph_, node_.input(kCausalOffset)) == Size{inputs_[Cached::kPastKey], 2};
  }

  /// Whether only graph outputs will read the present K and V. The fused op produces them later than the
  /// Concats did, and no other shape may depend on their length.
  bool only_outputs_read_presents() const {
    // For each value, the uses that it loses when the old attention and the nodes that only feed it are
    // removed.
    std::map<ValueId, int> lost;
    for (const std::vector<ValueId>* kept : {&inputs_, &read_}) {
      for (const ValueId value : *kept) --lost[value];
    }
    const std::array presents = {node_.inputs[kKey], node_.inputs[kValue]};
    for (std::vector<const Node*> going = {&node_}; !going.empty();) {
      const Node* node = going.back();
      going.pop_back();
      for (const ValueId input : node->inputs) {
        const Node* producer = graph_.producer(input);
        const bool is_unused = ++lost[input] == graph_.use_count(input);
        if (is_unused && producer && producer->outputs.size() == 1) going.push_back(producer);
      }
    }
    return std::ranges::all_of(presents, [&](ValueId present) {
      return lost[present] + graph_.output_count(present) == graph_.use_count(present);
    });
  }

  const GraphView& graph_;
  const Node& node_;
  const AttentionParams& from_;
  Patch patch_;
  CachedAttentionParams params_;
  std::vector<ValueId> inputs_ = std::vector<ValueId>(Cached::kInputCount, kNoValue);
  /// Values that the patch's other nodes read, and that therefore keep a use.
  std::vector<ValueId> read_;
};

}  // namespace

Outcome fuse_cache(const GraphView& graph, const Node& node) {
  return node.as<FusedAttention>() ? CacheFuser(graph, node).fuse() : Outcome();
}

}  // namespace blocq
