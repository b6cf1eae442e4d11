#include "runtime/plan/planner.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "base/checkpoint.h"
#include "ir/traits.h"
#include "ops/attention/attention.h"
#include "ops/attention/cached.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "ops/fused/pool.h"
#include "runtime/plan/lower/fallback.h"
#include "runtime/plan/lower/region.h"

namespace blocq {
namespace {

// Every cached plan keeps what it folds, so larger results are computed at run time, unless a shape needs
// them or they adapt a weight to the shapes.
constexpr std::int64_t kLargestOptionalFold = 1024;
constexpr std::uint64_t kMostAdaptedBytes = 32 << 20;

/// Whether a node turns a weight into another for these shapes, as in resizing a table of positions. A node
/// that expands a small input, as for a mask, or that only selects elements, does not count: computing it in
/// the call is as fast as reading a stored result.
bool adapts_weight(const Lowering& node, std::int64_t result_elements) {
  std::int64_t elements = 0;
  for (const PlanTensor* input : node.inputs) elements += input->present() ? element_count(input->shape) : 0;
  return std::ranges::any_of(node.inputs, &PlanTensor::folded) && result_elements <= 16 * elements &&
         elements > 4 * kLargestOptionalFold && !node.op->is_contraction() &&
         node.op->traits().movement != Movement::Selects;
}

class Planner {
 public:
  Planner(const Graph& graph, const PackedWeights& weights, const Segmentation& segmentation,
          const KernelContext& context)
      : graph_(graph),
        weights_(weights),
        segmentation_(segmentation),
        context_(context),
        builder_(context.threads, context.memory_limit),
        adaptable_bytes_(std::min(kMostAdaptedBytes, context.memory_limit / 8)) {}

  std::unique_ptr<Plan> plan(const Segment& segment, std::span<const Tensor> inputs) {
    std::vector<Tensor> input_elements(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      PlanTensor* input = tensors_[segment.inputs[i]] =
          builder_.add_input(inputs[i].type(), inputs[i].shape());
      input->folded = segment.planned_for[i] == PlannedFor::Elements;
      if (input->folded) input->constant = input_elements[i] = inputs[i].clone();
    }
    for (std::size_t index = segment.first_node; index < segment.end_node; ++index) {
      const Node& node = graph_.nodes[index];
      if (node.region != kNoRegion && (node.as<FusedConv>() || node.as<FusedPool>()))
        wanted_channels_last_.insert(node.inputs[0]);
    }
    find_unread_copies(segment);
    std::vector<NodeFacts> facts(segment.end_node - segment.first_node);
    for (std::size_t index = segment.first_node; index < segment.end_node; ++index) {
      checkpoint();
      builder_.start_node(static_cast<int>(index));
      blaming(graph_.nodes[index], [&] {
        NodeFacts& found = facts[index - segment.first_node];
        segmentation_.open.is_open[index] ? plan_open_node(graph_.nodes[index], segment, inputs, found)
                                          : plan_node(index, found);
      });
    }
    std::unique_ptr<Plan> plan = builder_.finish(tensors_of(segment.outputs));
    plan->blaming_largest(graph_, [&] {
      require_within_memory_limit(plan->arena_bytes + plan->output_bytes(), context_.memory_limit);
    });
    plan->facts = std::move(facts);
    plan->planned_for = segment.planned_for;
    plan->input_elements = std::move(input_elements);
    plan->appended_to.assign(inputs.size(), -1);
    for (const OpenStep& open : open_steps_) {
      for (const std::size_t i : {0, 1})
        plan->appended_to[open.sources[CachedAttention::kPastKey + i]] =
            open.results[CachedAttention::kPresentKey + i];
    }
    plan->open_steps = std::move(open_steps_);
    return plan;
  }

 private:
  std::vector<PlanTensor*> tensors_of(const std::vector<ValueId>& ids) {
    std::vector<PlanTensor*> tensors;
    for (const ValueId id : ids) {
      PlanTensor*& tensor = tensors_[id];
      if (!tensor) tensor = builder_.add_constant(id == kNoValue ? Tensor() : graph_.values[id].constant);
      tensors.push_back(tensor);
    }
    return tensors;
  }

  /// Exporters ask for the shapes of transposed and expanded tensors whose elements, after fusion, nothing
  /// reads.
  void find_unread_copies(const Segment& segment) {
    std::pmr::unordered_set<ValueId> read(segment.outputs.begin(), segment.outputs.end(), 0, &memory_);
    for (std::size_t index = segment.end_node; index-- > segment.first_node;) {
      const Node& node = graph_.nodes[index];
      if (node.op->is("Shape")) continue;
      const bool unread = node.outputs.size() == 1 && !read.contains(node.outputs[0]) &&
                          !segmentation_.shapes_need[index] &&
                          node.op->traits().movement == Movement::Rearranges;
      if (unread) unread_copies_.insert(index);
      read.insert(node.inputs.begin() + (unread ? 1 : 0), node.inputs.end());
    }
  }

  void plan_node(std::size_t index, NodeFacts& facts) {
    const Node& node = graph_.nodes[index];
    Lowering lowering{builder_, context_, node.op, tensors_of(node.inputs), {}, facts, weights_[index].get()};
    if (lowering.weight) {
      PlanTensor*& weight = lowering.inputs[kWeight];
      weight = builder_.add_tensor(weight->type, weight->shape);
    }
    std::vector<Tensor> inputs = lowering.input_tensors();
    facts.planned = true;
    if (segmentation_.shapes_need[index]) {
      if (lowering.weight) inputs[kWeight] = lowering.weight->stored();
      return fold(node, inputs, facts);
    }

    const std::vector<Shape> shapes = node.op->result_shapes(inputs);
    std::int64_t largest = 0;
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      largest = std::max(largest, element_count(shapes.at(i)));
    const auto known = [](const PlanTensor* input) { return !input->present() || input->constant.defined(); };
    const bool computable = (node.op->reads_only_shapes() || std::ranges::all_of(lowering.inputs, known)) &&
                            !node.op->traits().runs_every_call;
    if (computable && largest <= kLargestOptionalFold) return fold(node, inputs, facts);
    const std::uint64_t bytes = largest * node.outputs.size() * element_size(graph_.type_of(node.outputs[0]));
    if (computable && bytes <= adaptable_bytes_ && adapts_weight(lowering, largest)) {
      adaptable_bytes_ -= bytes;
      return fold(node, inputs, facts);
    }

    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      PlanTensor* output = tensors_[id] = builder_.add_tensor(graph_.type_of(id), shapes[i]);
      output->single_use = segmentation_.uses[id] == 1;
      output->wanted_channels_last = wanted_channels_last_.contains(id);
      lowering.outputs.push_back(output);
    }
    if (unread_copies_.contains(index)) {
      facts.folded = true;
      facts.output_shape = shapes[0];
      return;
    }
    // Checked before a kernel is made, since that may itself take memory and time in proportion to the
    // output.
    for (const PlanTensor* output : lowering.outputs) {
      if (!node.op->is_view()) require_within_memory_limit(output->byte_size(), context_.memory_limit);
    }
    const MemoryBudget weights_are_not_counted(kNoMemoryLimit);
    facts.macs = node.op->macs(inputs);
    if (const auto* op = node.as<FusedAttention>()) facts.integer_macs = op->integer_macs(inputs);
    facts.output_shape = shapes[0];
    if (const auto* op = node.as<Contraction>())
      facts.wide_sums = needs_wide_sums(*op, inputs[kData].type(), inputs[kData].shape());
    if (largest == 0) {
      for (PlanTensor* output : lowering.outputs) builder_.write(*output, Order::RowMajor);
      lowering.set_kernel("none: the result is empty");
    } else if (node.region == kNoRegion) {
      lower_to_fallback(lowering);
    } else {
      lower_in_region(lowering);
    }
  }

  void plan_open_node(const Node& node, const Segment& segment, std::span<const Tensor> segment_inputs,
                      NodeFacts& facts) {
    Lowering lowering{builder_, context_, node.op, tensors_of(node.inputs), {}, facts};
    OpenStep open{.inputs = lowering.input_tensors()};
    std::vector<Tensor> inputs = open.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int source = open.sources.emplace_back(place_in(segment.inputs, node.inputs[i]));
      if (source >= 0) inputs[i] = segment_inputs[source];
    }
    std::vector<Shape> shapes = node.op->result_shapes(inputs);
    facts = {.planned = true, .macs = node.op->macs(inputs), .output_shape = shapes[0]};
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const bool is_present = i != CachedAttention::kResult;
      // An empty output would get no memory, but this one may have rows in a later call.
      if (is_present && shapes[i][CachedAttention::kLengthAxis] == 0)
        shapes[i][CachedAttention::kLengthAxis] = 1;
      lowering.outputs.push_back(tensors_[node.outputs[i]] =
                                     builder_.add_tensor(graph_.type_of(node.outputs[i]), shapes[i]));
      open.results.push_back(is_present ? place_in(segment.outputs, node.outputs[i]) : -1);
    }
    lower_in_region(lowering);
    open.step = builder_.step_count() - 1;
    open_steps_.push_back(std::move(open));
  }

  void fold(const Node& node, const std::vector<Tensor>& inputs, NodeFacts& facts) {
    const std::vector<Tensor> results = node.op->evaluate(inputs);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      PlanTensor* output = tensors_[node.outputs[i]] = builder_.add_constant(results.at(i));
      output->folded = true;
    }
    facts.folded = true;
    facts.output_shape = results[0].shape();
  }

  const Graph& graph_;
  const PackedWeights& weights_;
  const Segmentation& segmentation_;
  const KernelContext& context_;
  PlanBuilder builder_;
  std::uint64_t adaptable_bytes_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<ValueId, PlanTensor*> tensors_{&memory_};
  std::unordered_set<ValueId> wanted_channels_last_;
  std::vector<OpenStep> open_steps_;
  /// Nodes of whose results only the shape is needed.
  std::unordered_set<std::size_t> unread_copies_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Graph& graph, const PackedWeights& weights,
                                const Segmentation& segmentation, const Segment& segment,
                                std::span<const Tensor> inputs, const KernelContext& context) {
  return Planner(graph, weights, segmentation, context).plan(segment, inputs);
}

}  // namespace blocq
