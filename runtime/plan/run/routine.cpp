// Makes a routine, and hands out its plans and weights.
#include "runtime/plan/run/routine.h"

#include <algorithm>

#include "base/checkpoint.h"
#include "ir/bodies.h"
#include "runtime/plan/early_packing.h"
#include "runtime/plan/planner.h"

namespace blocq {

Routine::Routine(Graph graph, Setup& setup) : context_(setup.context), graph_(std::move(graph)) {
  OpenLengths open = open_lengths(graph_);
  weights_ = setup.weights.take(graph_);
  make_bodies(setup);
  segmentation_ = segment_graph(graph_, std::move(open));
  plans_ = std::vector<PlanCache>(segmentation_.segments.size());
  caches_ = segmentation_.open.caches;
  for (const Node& node : graph_.nodes) {
    if (node.op->is("If")) add_caches_of_branches(node);
  }
}

void Routine::make_bodies(Setup& setup) {
  for (Node& node : graph_.nodes) {
    std::vector<std::unique_ptr<const Routine>> made;
    change_bodies(node, [&](Graph& body) {
      body = made.emplace_back(std::make_unique<const Routine>(std::move(body), setup))->graph();
    });
    for (auto next = made.begin(); const NamedBody& body : bodies_of(*node.op))
      bodies_.emplace(body.graph, std::move(*next++));
    layers_.push_back(setup.next_layer++);
  }
}

// A cache may have room between its heads, so the branch that does not append to it must not read it.
void Routine::add_caches_of_branches(const Node& node) {
  const std::vector<NamedBody> branches = bodies_of(*node.op);
  for (const NamedBody& branch : branches) {
    for (const CachePair& inner : routine_of(*branch.graph).caches()) {
      const auto suits = [&](const NamedBody& each) {
        const Routine& routine = routine_of(*each.graph);
        return std::ranges::count(routine.caches(), inner) > 0 ||
               routine.segmentation_.uses[routine.graph_.inputs[inner.input]] == 0;
      };
      if (inner.output >= node.outputs.size() || !std::ranges::all_of(branches, suits)) continue;
      // A branch's inputs are the node's after the condition.
      const ValueId past = node.inputs[1 + inner.input];
      const auto pair = cache_pair(graph_, segmentation_.uses, past, node.outputs[inner.output]);
      if (pair && std::ranges::count(caches_, *pair) == 0) caches_.push_back(*pair);
    }
  }
}

std::shared_ptr<const Plan> Routine::new_plan(std::size_t segment, std::span<const Tensor> inputs) const {
  return make_plan(graph_, weights_, segmentation_, segmentation_.segments[segment], inputs, context_);
}

std::shared_ptr<const Plan> Routine::plan_for(std::size_t segment, std::span<const Tensor> inputs) const {
  return plans_[segment].get(inputs, [&] { return new_plan(segment, inputs); });
}

std::size_t Routine::plan_count() const {
  std::size_t count = 0;
  for (PlanCache& cache : plans_) count += cache.size();
  for (const auto& [graph, body] : bodies_) count += body->plan_count();
  return count;
}

void Routine::collect_weights(PackedWeights& all) const {
  std::ranges::copy_if(weights_, std::back_inserter(all),
                       [](const auto& weight) { return weight != nullptr; });
  for (const Node& node : graph_.nodes) {
    for (const NamedBody& body : bodies_of(*node.op)) routine_of(*body.graph).collect_weights(all);
  }
}

void Routine::pack_unplanned(std::span<const NodeFacts> facts) const {
  const NodeFacts unplanned;
  for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    const NodeFacts& known = facts.empty() ? unplanned : facts[i];
    for (std::size_t index = 0; const NamedBody& body : bodies_of(*node.op))
      blaming(node, [&] { routine_of(*body.graph).pack_unplanned(known.of_body(index++)); });
    if (known.planned || !weights_[i]) continue;
    checkpoint();
    blaming(node, [&] { pack_early(graph_, node, *weights_[i], context_); });
  }
}

}  // namespace blocq
