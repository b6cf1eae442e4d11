#include "runtime/plan/program.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <ranges>

#include "base/checkpoint.h"
#include "base/parallel.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/plan/early_packing.h"
#include "runtime/plan/handover.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/plan/planner.h"

namespace blocq {
namespace {

bool has_elements(const Tensor& tensor) { return tensor.data() != nullptr || tensor.size() == 0; }

/// The results of a node of the preamble before any call: computed if they follow from shapes, and otherwise
/// placeholders. Empty if not even their shapes are known.
std::vector<Tensor> foresee(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs) {
  bool computable = true;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue && !inputs[i].defined()) return {};
    if (has_elements(inputs[i]) || node.op->reads_only_shapes()) continue;
    if (node.op->has_dynamic_shapes() || node.op->shapes_depend_on(i)) return {};
    computable = false;
  }
  if (computable) return node.op->evaluate(inputs);
  std::vector<Tensor> results;
  for (const Shape& shape : node.op->result_shapes(inputs) | std::views::take(node.outputs.size()))
    results.push_back(placeholder(graph.type_of(node.outputs[results.size()]), shape));
  return results;
}

}  // namespace

struct Program::Parts {
  Parts(OpenLengths open, Graph& legal, const Target& target, Candidates candidates, int threads,
        std::uint64_t memory_limit)
      : weights(take_weights(legal)),
        graph(std::move(legal)),
        segmentation(segment_graph(graph, std::move(open))),
        candidates(std::move(candidates)),
        context{target, &this->candidates, threads, memory_limit},
        plans(segmentation.segments.size()) {}

  std::shared_ptr<const Plan> new_plan(std::size_t segment, std::span<const Tensor> inputs) const {
    return make_plan(graph, weights, segmentation, segmentation.segments[segment], inputs, context);
  }

  std::shared_ptr<const Plan> plan_for(std::size_t segment, std::span<const Tensor> inputs) {
    return plans[segment].get(inputs, [&] { return new_plan(segment, inputs); });
  }

  void run_dynamic(std::size_t index, const std::vector<Tensor>& inputs, Handover& tensors,
                   Profiler* profiler) const {
    checkpoint();
    const Node& node = graph.nodes[index];
    const auto evaluate = [&] {
      std::vector<Tensor> results = node.op->evaluate(inputs);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        tensors[node.outputs[i]] = std::move(results.at(i));
    };
    blaming(node, [&] {
      profiler ? profiler->time(static_cast<int>(index), portable_kernel_name(*node.op), 0, evaluate)
               : evaluate();
    });
  }

  void run_segments(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                    const CallContext& call) {
    Handover tensors(graph, segmentation, inputs);
    for (std::size_t index = 0; index < segmentation.segments.size(); ++index) {
      const Segment& segment = segmentation.segments[index];
      const std::vector<Tensor> segment_inputs = tensors.start(segment);
      if (segment.dynamic) {
        run_dynamic(segment.first_node, segment_inputs, tensors, call.profiler);
        continue;
      }
      const std::shared_ptr<const Plan> plan = plan_for(index, segment_inputs);
      const auto place = [&](std::size_t output, DType type, const Shape& shape) {
        if (const int last = segment.final_outputs[output]; last >= 0)
          return tensors.allocate_final(allocate, last, type, shape);
        Tensor& tensor = tensors[segment.outputs[output]];
        plan->blaming_largest(graph, [&] { tensor = Tensor(type, shape); });
        return tensor.data();
      };
      plan->run(segment_inputs, place, call);
    }
    tensors.deliver_rest(allocate);
  }

  NodeFacts foresee_preamble(const Node& node, Handover& tensors) const {
    std::vector<Tensor> results;
    blaming(node, [&] { results = foresee(graph, node, tensors.gather(node.inputs)); });
    for (std::size_t i = 0; i < node.outputs.size() && !results.empty(); ++i)
      tensors[node.outputs[i]] = results.at(i);
    return {.planned = true,
            .kernel = portable_kernel_name(*node.op),
            .output_shape = results.empty() ? Shape() : results[0].shape(),
            .on_fallback = true};
  }

  const PackedWeights weights;
  const Graph graph;
  const Segmentation segmentation;
  const Candidates candidates;
  const KernelContext context;
  std::vector<PlanCache> plans;
  Pool<Arena> arenas;
};

Program::Program(Graph graph, const Target& target, Candidates candidates, int threads,
                 std::uint64_t memory_limit)
    : parts_(std::make_unique<Parts>(open_lengths(graph), graph, target, std::move(candidates), threads,
                                     memory_limit)) {}

Program::~Program() = default;

const Graph& Program::graph() const { return parts_->graph; }

const PackedWeights& Program::weights() const { return parts_->weights; }

const std::vector<CachePair>& Program::caches() const { return parts_->segmentation.open.caches; }

std::size_t Program::plan_count() const {
  std::size_t count = 0;
  for (PlanCache& cache : parts_->plans) count += cache.size();
  return count;
}

void Program::pack_unplanned(std::span<const NodeFacts> facts) const {
  for (std::size_t i = 0; i < facts.size(); ++i) {
    if (facts[i].planned || !parts_->weights[i]) continue;
    checkpoint();
    const Node& node = graph().nodes[i];
    blaming(node, [&] { pack_early(graph(), node, *parts_->weights[i], parts_->context); });
  }
}

void Program::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                  std::vector<StepProfile>* profile, CacheKeeper* keeper) const {
  const ThreadScope scope(parts_->context.threads);
  const auto arena = parts_->arenas.take([] { return std::make_unique<Arena>(); });
  std::optional<Profiler> timing;
  MemoryBudget budget(parts_->context.memory_limit);
  const CallContext call{graph(), *arena, budget, profile ? &timing.emplace(graph(), *profile) : nullptr,
                         keeper};
  if (parts_->segmentation.whole()) {
    parts_->plan_for(0, inputs)->run(inputs, allocate, call);
  } else {
    parts_->run_segments(inputs, allocate, call);
  }
}

std::vector<NodeFacts> Program::plan(const std::vector<Shape>& input_shapes) const {
  const ThreadScope scope(parts_->context.threads);
  const MemoryBudget budget(parts_->context.memory_limit);
  const std::vector<Segment>& segments = parts_->segmentation.segments;
  std::vector<Tensor> inputs;
  inputs.reserve(input_shapes.size());
  for (std::size_t i = 0; i < input_shapes.size(); ++i)
    inputs.push_back(placeholder(graph().type_of(graph().inputs[i]), input_shapes[i]));

  std::vector<NodeFacts> facts(graph().nodes.size());
  Handover tensors(graph(), parts_->segmentation, inputs);
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const Segment& segment = segments[index];
    if (const std::size_t node = segment.first_node; node < parts_->segmentation.open.preamble_end)
      facts[node] = parts_->foresee_preamble(graph().nodes[node], tensors);
    const std::vector<Tensor> segment_inputs = tensors.gather(segment.inputs);
    if (segment.dynamic || !std::ranges::all_of(segment_inputs, &Tensor::defined)) continue;
    std::shared_ptr<const Plan> plan = parts_->plan_for(index, segment_inputs);
    // A plan's facts are for the lengths that it was made for.
    if (!plan->open_steps.empty()) plan = parts_->new_plan(index, segment_inputs);
    std::ranges::copy(plan->facts, facts.data() + segment.first_node);
    for (std::size_t i = 0; i < segment.outputs.size(); ++i) {
      tensors[segment.outputs[i]] = placeholder(plan->outputs[i].type, plan->outputs[i].shape);
    }
  }
  return facts;
}

}  // namespace blocq
