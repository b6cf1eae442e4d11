#include "simplify/simplify.h"

#include "ir/bodies.h"
#include "simplify/cleanup/widen_halves.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

void simplify(Graph& graph, const Rule& fold) {
  remove_unused(graph);
  run_pass(graph, {"clean up",
                   {{"resolve by rank", resolve_by_rank},
                    fold,
                    {"drop identity", drop_identity},
                    {"merge transposes", merge_transposes},
                    {"sum to add", sum_to_add},
                    {"resolve sequence", resolve_sequence},
                    merge_duplicates()}});
  widen_halves(graph);
  run_pass(graph, {"move quantization",
                   {fold,
                    {"drop identity", drop_identity},
                    {"merge transposes", merge_transposes},
                    {"sink transpose", sink_transpose},
                    {"spatial mean to pool", spatial_mean_to_pool},
                    {"shape before norm", read_shape_before_norm},
                    {"cancel requantization", cancel_requantization},
                    {"sink dequantization", sink_dequantization},
                    {"sink weight dequantization", sink_weight_dequantization},
                    {"dequantize gathered rows", dequantize_gathered_rows},
                    {"hoist quantization", hoist_quantization},
                    merge_duplicates()}});
  // This must precede "fold affine", which would fold a GELU's first Mul into the layer before it.
  run_pass(graph, {"recognize functions",
                   {{"activation", recognize_activation},
                    {"layer norm", recognize_layer_norm},
                    {"layer norm bias", fold_layer_norm_bias}}});
  run_pass(graph, {"fuse contractions",
                   {{"recurrent layer", split_recurrent_layer},
                    {"quantized contraction", fuse_quantized_contraction},
                    fuse_block_weights(),
                    {"float layer", fuse_float_layer},
                    {"fold dynamic scale", fold_dynamic_scale},
                    {"fold affine", fold_affine},
                    {"fold padding", fold_padding}}});
  if (!has_bodies(graph)) return;
  run_pass(graph,
           {.name = "specialize bodies", .rules = {{"captures", specialize_bodies}}, .revisit = false});
  change_bodies(graph, [&](Graph& body) { simplify(body, fold); });
}

}  // namespace

void simplify(Graph& graph, std::uint64_t memory_limit) { simplify(graph, fold_constants(memory_limit)); }

}  // namespace blocq
