#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/memory_budget.h"
#include "blocq/session.h"
#include "ir/graph.h"
#include "runtime/plan/candidates.h"
#include "runtime/plan/node_facts.h"
#include "runtime/plan/open_lengths.h"
#include "runtime/plan/weights.h"
#include "runtime/step/target.h"

namespace blocq {

/// Runs a legalized graph: regions on their kernels, the rest on the fallback. Thread-safe.
class Program {
 public:
  /// `borrowed` is empty, or the weights() of the program whose graph() this is.
  Program(Graph graph, const Target& target, Candidates candidates, int threads,
          std::uint64_t memory_limit = kNoMemoryLimit, PackedWeights borrowed = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Without the elements of weights().
  const Graph& graph() const;
  /// As put_back_weights() takes them.
  PackedWeights weights() const;
  /// An output of these may be the memory of its input, and is then appended to: if their shapes are equal,
  /// or if a keeper knows it.
  const std::vector<CachePair>& caches() const;

  /// The caller has checked the inputs' types. Appends to `profile` if that is not null.
  void run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
           std::vector<StepProfile>* profile = nullptr, CacheKeeper* keeper = nullptr) const;
  /// How many plans it holds.
  std::size_t plan_count() const;
  /// Plans for these input shapes as far as data allows, and returns one entry per node.
  std::vector<NodeFacts> plan(const std::vector<Shape>& input_shapes) const;
  /// Gives the weights of the nodes that have no plan the forms that their likely kernels read.
  void pack_unplanned(std::span<const NodeFacts> facts) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blocq
