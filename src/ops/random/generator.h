#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <random>

#include "ir/graph.h"
#include "ir/registry.h"
#include "ir/traits.h"

namespace blocq {

/// The base of operators that draw random numbers. Their generators are all that a call changes in a model.
class RandomOp : public Op {
 public:
  Traits traits() const override { return {.runs_every_call = true}; }
  /// Restarts the generator, unless the node has a seed of its own.
  virtual void seed_by_default(std::seed_seq& seeds) const = 0;
};

/// A node's numbers continue from call to call, and calls that overlap take turns.
template <class Engine>
class DrawsFrom : public RandomOp {
 public:
  void seed_by_default(std::seed_seq& seeds) const final {
    if (!has_own_seed_) draw([&](Engine& engine) { engine.seed(seeds); });
  }

 protected:
  explicit DrawsFrom(std::optional<std::uint32_t> seed)
      : has_own_seed_(seed.has_value()), engine_(seed ? *seed : std::random_device()()) {}

  void draw(FunctionRef<void(Engine&)> use) const {
    const std::scoped_lock lock(mutex_);
    use(engine_);
  }

 private:
  bool has_own_seed_;
  mutable std::mutex mutex_;
  mutable Engine engine_;
};

/// Gives each random node, in bodies too, a new generator, which copies of the graph don't share.
void renew_random_nodes(Graph& graph);

/// Gives each random node without a seed attribute, in bodies too, a stream of its own that follows from
/// `seed` and its name. The operators' attributes stay as they are, so a compiled file does not keep it.
void seed_random_nodes(const Graph& graph, std::uint32_t seed);

}  // namespace blocq
