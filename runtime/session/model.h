#pragma once

#include <memory>
#include <vector>

#include "blocq/options.h"
#include "ir/graph.h"
#include "runtime/plan/program.h"
#include "runtime/session/recycler.h"
#include "runtime/step/target.h"

namespace blocq {

/// Checks Options::threads and replaces 0 by the default.
int resolve_threads(const Options& options);
/// Options::memory_limit, with 0 replaced by the default.
std::uint64_t resolve_memory_limit(const Options& options);

class Overrides;

/// What a Session shares among its copies.
struct Model {
  /// Takes a simplified graph, partitioned unless it is to run on the fallback alone. Tests may force a
  /// candidate, which leaves the layers that it does not take to the fallback.
  Model(Graph graph, const Options& options, const std::string& forced_candidate = {});
  /// Shares the weights of `lender`, whose options must pack them alike. Plans and random numbers are its
  /// own.
  Model(const Model& lender, const Options& options);

  /// Checks the inputs, and then as Program::run().
  void run(std::span<const Tensor> given, const OutputAllocator& allocate, std::vector<StepProfile>* profile,
           CacheKeeper* keeper = nullptr) const;
  /// Memory for an output that the caller did not bring any for.
  Tensor new_output(DType type, const Shape& shape) const;

  /// What a compiled file stores. Weights that kernels have replaced by their own forms are rebuilt.
  Graph portable_with_weights() const;

  Options options;
  Target target;
  int threads = 1;
  std::uint64_t memory_limit = 0;
  std::vector<ValueInfo> inputs;
  /// The graph before legalization, with placeholders for the weights that the program holds.
  Graph portable;
  std::unique_ptr<const Program> program;
  Recycler recycler;
  /// Null unless some input has an initializer as its default.
  std::shared_ptr<const Overrides> overrides;
  bool from_compiled_file = false;

 private:
  /// Packs every weight while loading, so that no call has to.
  void prepare_weights() const;
};

}  // namespace blocq
