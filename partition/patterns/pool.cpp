#include "ops/fused/pool.h"

#include "base/dtype.h"
#include "partition/patterns/patterns.h"
#include "simplify/support/quantized.h"

namespace blocq {

Outcome fuse_pool(const GraphView& graph, const Node& node) {
  const bool global = is_any(*node.op, {"GlobalAveragePool", "GlobalMaxPool"});
  if (!global && !is_any(*node.op, {"AveragePool", "MaxPool"})) return {};
  if (node.outputs.size() > 1 && graph.use_count(node.outputs[1]) > 0)
    return declined("its indices are used");

  PoolParams params;
  params.kind =
      is_any(*node.op, {"MaxPool", "GlobalMaxPool"}) ? PoolParams::Kind::Max : PoolParams::Kind::Average;
  OpReader reader(node.op->spec());
  if (!global) params.window = Window::read(reader);
  params.count_include_pad = reader.flag("count_include_pad", false);
  const ShapeFacts data = graph.facts(node.inputs[0]);
  if (global && !data.exact) return declined("the rank of its input is not known before it runs");
  const std::int64_t spatial_axes = global ? data.min_rank - 2 : std::ssize(params.window.kernel_shape);
  if (spatial_axes < 1 || spatial_axes > 3) return declined("it does not have 1 to 3 spatial axes");

  const DType type = graph.type_of(node.inputs[0]);
  const Stored input = stored_form(graph, node.inputs[0]);
  params.input = input.quantization;
  if (is_8bit(type) && params.kind == PoolParams::Kind::Max) {
    params.input = params.epilogue.output = Quantization{type, 1, 0};
  } else if (type != DType::Float32) {
    return declined("it is ", type, ", and only float32 and 8-bit pools are offloaded");
  }
  return substitute(graph, node, node, std::make_shared<FusedPool>(std::move(params)), {input.value});
}

}  // namespace blocq
