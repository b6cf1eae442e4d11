#include "runtime/session/model.h"

#include "base/limits.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "ops/blockwise/dense.h"
#include "ops/random/generator.h"
#include "partition/alter_layout.h"
#include "partition/legalize.h"
#include "runtime/report/report.h"
#include "runtime/session/cpu.h"
#include "runtime/session/feeds.h"

namespace blocq {

int resolve_threads(const Options& options) {
  if (options.threads < 0 || options.threads > limits::kMaxThreads) {
    fail("threads is ", options.threads, ", but must be from 0 (the default) to ", limits::kMaxThreads);
  }
  return options.threads == 0 ? default_thread_count() : options.threads;
}

std::uint64_t resolve_memory_limit(const Options& options) {
  return options.memory_limit == 0 ? usable_memory() : options.memory_limit;
}

Model::Model(Graph graph, const Options& options, const std::string& forced_candidate)
    : options(options),
      target(detect_target(options.isa)),
      threads(resolve_threads(options)),
      memory_limit(resolve_memory_limit(options)),
      portable(std::move(graph)) {
  use_target(target);
  const ThreadScope scope(threads);
  if (options.require_offload) require_offload(portable);
  for (const ValueId input : portable.inputs)
    inputs.push_back(static_cast<const ValueInfo&>(portable.values[input]));

  std::optional<Layout> dense_layout;
  if (options.dense_layout != "auto") dense_layout = Layout::parse(options.dense_layout, kDenseAxes);
  const Candidates candidates(target, options, portable, forced_candidate);
  // Packing comes before legalization so that both graphs describe the same packed weights.
  alter_layout(portable, candidates, dense_layout, memory_limit);
  Graph legal = portable;
  take_weights(portable);
  legalize(legal, candidates);
  if (options.precision == Precision::Fast) round_block_data(legal);
  program = std::make_unique<const Program>(std::move(legal), target, candidates, threads, memory_limit);
  prepare_weights();
}

Model::Model(const Model& lender, const Options& options)
    : options(options),
      target(lender.target),
      threads(resolve_threads(options)),
      memory_limit(resolve_memory_limit(options)),
      inputs(lender.inputs),
      portable(lender.portable) {
  const ThreadScope scope(threads);
  if (options.require_offload) require_offload(portable);
  Graph legal = lender.program->graph();
  for (Graph* graph : {&portable, &legal}) {
    renew_random_nodes(*graph);
    if (options.seed) seed_random_nodes(*graph, *options.seed);
  }
  program = std::make_unique<const Program>(std::move(legal), target, Candidates(target, options, portable),
                                            threads, memory_limit, lender.program->weights());
  prepare_weights();
}

void Model::prepare_weights() const {
  const PlanningShapes declared = planning_shapes(inputs, {});
  program->pack_unplanned(declared.assumed ? std::vector<NodeFacts>(program->graph().nodes.size())
                                           : program->plan(declared.shapes));
}

void Model::run(std::span<const Tensor> given, const OutputAllocator& allocate,
                std::vector<StepProfile>* profile, CacheKeeper* keeper) const {
  check_inputs(inputs, given);
  const std::vector<Tensor> reshaped = with_true_scalars(inputs, given);
  try {
    program->run(reshaped.empty() ? given : reshaped, allocate, profile, keeper);
  } catch (const std::bad_alloc&) {
    fail("out of memory while running the model");
  }
}

Tensor Model::new_output(DType type, const Shape& shape) const {
  return program->caches().empty() ? Tensor(type, shape) : recycler.make(type, shape);
}

Graph Model::portable_with_weights() const {
  const ThreadScope scope(threads);
  Graph graph = portable;
  put_back_weights(graph, program->weights());
  return graph;
}

}  // namespace blocq
