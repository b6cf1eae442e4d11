#include "runtime/plan/program.h"

#include <optional>

#include "base/parallel.h"
#include "runtime/plan/run/routine.h"

namespace blocq {

struct Program::Parts {
  Parts(Graph graph, const Target& target, Candidates candidates, int threads, std::uint64_t memory_limit,
        PackedWeights borrowed)
      : candidates(std::move(candidates)),
        context{target, &this->candidates, threads, memory_limit},
        main(make_main(std::move(graph), {context, WeightStore(std::move(borrowed))})) {}

  static Routine make_main(Graph graph, Routine::Setup setup) { return {std::move(graph), setup}; }

  const Candidates candidates;
  const KernelContext context;
  const Routine main;
  Pool<Arena> arenas;
};

Program::Program(Graph graph, const Target& target, Candidates candidates, int threads,
                 std::uint64_t memory_limit, PackedWeights borrowed)
    : parts_(std::make_unique<Parts>(std::move(graph), target, std::move(candidates), threads, memory_limit,
                                     std::move(borrowed))) {}

Program::~Program() = default;

const Graph& Program::graph() const { return parts_->main.graph(); }

PackedWeights Program::weights() const {
  PackedWeights all;
  parts_->main.collect_weights(all);
  return all;
}

const std::vector<CachePair>& Program::caches() const { return parts_->main.caches(); }

std::size_t Program::plan_count() const { return parts_->main.plan_count(); }

void Program::pack_unplanned(std::span<const NodeFacts> facts) const { parts_->main.pack_unplanned(facts); }

void Program::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                  std::vector<StepProfile>* profile, CacheKeeper* keeper) const {
  const ThreadScope scope(parts_->context.threads);
  const auto arena = parts_->arenas.take([] { return std::make_unique<Arena>(); });
  std::optional<Profiler> timing;
  MemoryBudget budget(parts_->context.memory_limit);
  parts_->main.run(inputs, allocate, {*arena, budget, profile ? &timing.emplace(*profile) : nullptr, keeper});
}

std::vector<NodeFacts> Program::plan(const std::vector<Shape>& input_shapes) const {
  const ThreadScope scope(parts_->context.threads);
  const MemoryBudget budget(parts_->context.memory_limit);
  std::vector<Tensor> inputs;
  inputs.reserve(input_shapes.size());
  for (std::size_t i = 0; i < input_shapes.size(); ++i)
    inputs.push_back(placeholder(graph().type_of(graph().inputs[i]), input_shapes[i]));
  return parts_->main.foresee(inputs).facts;
}

}  // namespace blocq
