#pragma once

#include <vector>

#include "runtime/plan/builder.h"
#include "runtime/plan/node_facts.h"

namespace blocq {

class Candidates;

/// What kernels are chosen for.
struct KernelContext {
  Target target;
  const Candidates* candidates = nullptr;
  int threads = 1;
  std::uint64_t memory_limit = kNoMemoryLimit;
};

/// One operator on its way to steps. A left-out input is a tensor that is not present().
struct Lowering {
  PlanBuilder& builder;
  const KernelContext& context;
  OpPtr op;
  std::vector<PlanTensor*> inputs;
  std::vector<PlanTensor*> outputs;
  /// The first step that is added gives the node's reported kernel.
  NodeFacts& facts;
  /// Only for a conv or dense in a region, whose weight input then has no elements.
  PackedWeight* weight = nullptr;

  /// The inputs as Op::result_shapes() takes them.
  std::vector<Tensor> input_tensors() const;
  StepRequest request() const;
  /// As PlanBuilder::read(), but also for the weight.
  BufferId read(std::size_t input, Order order) const;
  /// Adds a step that reads and writes every tensor in one order.
  void add_step(std::unique_ptr<Step> step, Order order) const;
  void add_step(std::unique_ptr<Step> step, std::vector<BufferId> reads, std::vector<BufferId> writes) const;
  /// For a node that needs no step of its own.
  void set_kernel(std::string kernel) const;
};

}  // namespace blocq
