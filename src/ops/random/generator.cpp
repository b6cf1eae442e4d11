#include "ops/random/generator.h"

#include <map>

#include "ir/bodies.h"

namespace blocq {

void renew_random_nodes(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.as<RandomOp>()) node.op = make_op(node.op->spec());
  }
  change_bodies(graph, [](Graph& body) { renew_random_nodes(body); });
}

void seed_random_nodes(const Graph& graph, std::uint32_t seed) {
  // Names need not be unique. Positions are, but partitioning changes them.
  std::map<std::string_view, std::uint32_t> namesakes;
  for_each_graph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      const auto* op = node.as<RandomOp>();
      if (!op) continue;
      std::vector<std::uint32_t> words = {seed, namesakes[node.span.name]++};
      for (const unsigned char letter : node.span.name) words.push_back(letter);
      std::seed_seq seeds(words.begin(), words.end());
      op->seed_by_default(seeds);
    }
  });
}

}  // namespace blocq
