#include "runtime/plan/program.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/checkpoint.h"
#include "base/parallel.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/plan/early_packing.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/plan/planner.h"

namespace blocq {
namespace {

// The tensors that pass between segments, each dropped after its last reader.
class Handover {
 public:
  Handover(const Graph& graph, const std::vector<Segment>& segments, std::span<const Tensor> inputs)
      : graph_(graph), tensors_(graph.values.size()), readers_left_(graph.values.size()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) tensors_[graph.inputs[i]] = inputs[i];
    for (const ValueId id : graph.outputs) ++readers_left_[id];
    for (const Segment& segment : segments) {
      for (const ValueId id : segment.inputs) ++readers_left_[id];
    }
  }

  Tensor& operator[](ValueId id) { return tensors_[id]; }

  std::vector<Tensor> gather(const std::vector<ValueId>& ids) const {
    std::vector<Tensor> gathered;
    gathered.reserve(ids.size());
    for (const ValueId id : ids)
      gathered.push_back(id == kNoValue        ? Tensor()
                         : graph_.constant(id) ? *graph_.constant(id)
                                               : tensors_[id]);
    return gathered;
  }

  void finish(const Segment& segment) {
    for (const ValueId id : segment.inputs) {
      if (--readers_left_[id] == 0) tensors_[id] = {};
    }
  }

 private:
  const Graph& graph_;
  std::vector<Tensor> tensors_;
  std::vector<int> readers_left_;
};

void deliver(std::vector<Tensor> results, const OutputAllocator& allocate) {
  std::vector<void*> outputs;
  for (const Tensor& result : results)
    outputs.push_back(allocate_output(allocate, outputs.size(), result.type(), result.shape()));
  // A result may be a view of an input, and so lie where an output is to go.
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (Tensor& result : results) {
      if (overlaps(result, outputs[i], results[i].byte_size())) result = result.clone();
    }
    if (results[i].size() > 0) std::memcpy(outputs[i], results[i].data(), results[i].byte_size());
  }
}

}  // namespace

struct Program::Parts {
  Parts(Graph legal, const Target& target, Candidates candidates, int threads, std::uint64_t memory_limit)
      : weights(take_weights(legal)),
        graph(std::move(legal)),
        segmentation(segment_graph(graph)),
        candidates(std::move(candidates)),
        context{target, &this->candidates, threads, memory_limit},
        plans(segmentation.segments.size()) {}

  std::shared_ptr<const Plan> plan_for(std::size_t segment, std::span<const Tensor> inputs) {
    return plans[segment].get(inputs, [&]() -> std::shared_ptr<const Plan> {
      return make_plan(graph, weights, segmentation, segmentation.segments[segment], inputs, context);
    });
  }

  void run_dynamic(std::size_t index, Handover& tensors, Profiler* profiler) const {
    checkpoint();
    const Node& node = graph.nodes[index];
    const auto evaluate = [&] {
      std::vector<Tensor> results = node.op->evaluate(tensors.gather(node.inputs));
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
    Handover tensors(graph, segmentation.segments, inputs);
    for (std::size_t index = 0; index < segmentation.segments.size(); ++index) {
      const Segment& segment = segmentation.segments[index];
      if (segment.dynamic) {
        run_dynamic(segment.first_node, tensors, call.profiler);
      } else {
        const std::vector<Tensor> segment_inputs = tensors.gather(segment.inputs);
        const std::shared_ptr<const Plan> plan = plan_for(index, segment_inputs);
        const auto keep = [&](std::size_t output, DType type, const Shape& shape) {
          Tensor& tensor = tensors[segment.outputs[output]];
          plan->blaming_largest(graph, [&] { tensor = Tensor(type, shape); });
          return tensor.data();
        };
        plan->run(segment_inputs, keep, call);
      }
      tensors.finish(segment);
    }
    deliver(tensors.gather(graph.outputs), allocate);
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
    : parts_(
          std::make_unique<Parts>(std::move(graph), target, std::move(candidates), threads, memory_limit)) {}

Program::~Program() = default;

const Graph& Program::graph() const { return parts_->graph; }

const PackedWeights& Program::weights() const { return parts_->weights; }

void Program::pack_unplanned(std::span<const NodeFacts> facts) const {
  for (std::size_t i = 0; i < facts.size(); ++i) {
    if (facts[i].planned || !parts_->weights[i]) continue;
    checkpoint();
    const Node& node = graph().nodes[i];
    blaming(node, [&] { pack_early(graph(), node, *parts_->weights[i], parts_->context); });
  }
}

void Program::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                  std::vector<StepProfile>* profile) const {
  const ThreadScope scope(parts_->context.threads);
  const auto arena = parts_->arenas.take([] { return std::make_unique<Arena>(); });
  std::optional<Profiler> timing;
  MemoryBudget budget(parts_->context.memory_limit);
  const CallContext call{graph(), *arena, budget, profile ? &timing.emplace(graph(), *profile) : nullptr};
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
  Handover tensors(graph(), segments, inputs);
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const Segment& segment = segments[index];
    const std::vector<Tensor> segment_inputs = tensors.gather(segment.inputs);
    if (segment.dynamic || !std::ranges::all_of(segment_inputs, &Tensor::defined)) continue;
    const std::shared_ptr<const Plan> plan = parts_->plan_for(index, segment_inputs);
    std::ranges::copy(plan->facts, facts.data() + segment.first_node);
    for (std::size_t i = 0; i < segment.outputs.size(); ++i) {
      tensors[segment.outputs[i]] = placeholder(plan->outputs[i].type, plan->outputs[i].shape);
    }
  }
  return facts;
}

}  // namespace blocq
