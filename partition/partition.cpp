#include "partition/partition.h"

#include <algorithm>

#include "base/dtype.h"
#include "ir/bodies.h"
#include "partition/patterns/patterns.h"
#include "partition/regions.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

bool may_have_regions(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op->is_contraction(); }) ||
         std::ranges::any_of(graph.values, [](const Value& value) { return is_8bit(value.type); });
}

void match_patterns(Graph& graph) {
  run_pass(graph, {"fuse attention",
                   {{"rotary", fuse_rotary},
                    {"attention", fuse_attention},
                    {"attention's operand", grow_attention_operand},
                    {"attention's result", grow_attention_result}}});
  run_pass(graph, {"fuse layers",
                   {{"cache", fuse_cache},
                    {"float contraction", fuse_float_contraction},
                    {"fold affine", fold_affine},
                    {"pool", fuse_pool},
                    {"norm", fuse_norm},
                    {"table", tabulate}}});
  run_pass(graph, {.name = "grow epilogues",
                   .rules = {{"before norm", take_work_before_norm}, {"epilogue", grow_epilogue}},
                   .revisit = false});
  run_pass(graph,
           {.name = "finish layers", .rules = {{"dequantization", fuse_dequantization}}, .revisit = false});
  run_pass(graph,
           {.name = "merge layers", .rules = {{"dense layers", merge_dense_layers}}, .revisit = false});
}

}  // namespace

void partition(Graph& graph) {
  if (may_have_regions(graph)) match_patterns(graph);
  for (Node& node : graph.nodes) {
    if (!bodies_of(*node.op).empty())
      node.reason = "it only decides when its bodies run, whose nodes are listed too";
  }
  assign_regions(graph);
  change_bodies(graph, [](Graph& body) { partition(body); });
}

}  // namespace blocq
