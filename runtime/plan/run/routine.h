#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/plan/lower/lowering.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/plan/run/handover.h"
#include "runtime/plan/weights.h"

namespace blocq {

/// One graph of a program, the main one or a body, with its plans. Thread-safe.
class Routine {
 public:
  /// What the routines of a program share while they are made.
  struct Setup {
    /// Outlives them.
    const KernelContext& context;
    WeightStore weights;
    int next_layer = 0;
  };

  Routine(Graph graph, Setup& setup);

  /// These are as Program's.
  const Graph& graph() const { return graph_; }
  const std::vector<CachePair>& caches() const { return caches_; }
  std::size_t plan_count() const;
  void pack_unplanned(std::span<const NodeFacts> facts) const;
  /// Appends in the order that put_back_weights() takes.
  void collect_weights(PackedWeights& all) const;

  void run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
           const CallResources& shared) const;

  struct Foresight {
    /// One per node.
    std::vector<NodeFacts> facts;
    /// Placeholders, or undefined where only a call tells the shape.
    std::vector<Tensor> outputs;
  };
  /// Plans as far as placeholders for the inputs allow. Those may be undefined too.
  Foresight foresee(std::span<const Tensor> inputs) const;

 private:
  const Routine& routine_of(const Graph& body) const { return *bodies_.at(&body); }
  void make_bodies(Setup& setup);
  void add_caches_of_branches(const Node& node);

  std::shared_ptr<const Plan> new_plan(std::size_t segment, std::span<const Tensor> inputs) const;
  std::shared_ptr<const Plan> plan_for(std::size_t segment, std::span<const Tensor> inputs) const;

  void run_segments(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                    const CallContext& call) const;
  std::vector<Tensor> run_alone(const Node& node, std::vector<Tensor>& inputs, Handover& tensors,
                                const CallContext& call) const;
  std::vector<Tensor> run_body(const Node& node, const Graph& body, std::span<const Tensor> inputs,
                               Handover& tensors, const CallContext& call) const;

  NodeFacts foresee_preamble(const Node& node, Handover& tensors) const;
  NodeFacts foresee_control_flow(const Node& node, Handover& tensors) const;

  const KernelContext& context_;
  /// Its nodes' bodies are copies of their routines' graphs.
  Graph graph_;
  std::map<const Graph*, std::unique_ptr<const Routine>> bodies_;
  PackedWeights weights_;
  Segmentation segmentation_;
  std::vector<CachePair> caches_;
  /// Per node: its index in Explanation::layers, where the layers of its bodies come right before it.
  std::vector<int> layers_;
  mutable std::vector<PlanCache> plans_;
};

}  // namespace blocq
