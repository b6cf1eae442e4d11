#include "runtime/plan/early_packing.h"

#include "ops/fused/contraction.h"
#include "ops/support/checks.h"
#include "runtime/plan/candidates.h"
#include "runtime/step/layer_shape.h"

namespace blocq {
namespace {

Shape typical_data_shape(const Contraction& op, const Shape& weight) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv) return {kTypicalRows, weight.back()};
  Shape shape(weight.size(), kTypicalPixels);
  shape[0] = 1;
  shape[1] = checked_multiply(weight[1], conv->params().groups);
  return shape;
}

}  // namespace

void pack_early(const Graph& graph, const Node& node, PackedWeight& weight, const KernelContext& context) {
  const Contraction& op = *node.as<Contraction>();
  ContractionParams params = op.common();
  params.epilogue = {};
  StepRequest request{op.with(params), {}, {}, context.target, context.threads, &weight};
  for (std::size_t i = 0; i < kFirstEpilogueOperand; ++i) {
    const Tensor* constant = graph.constant(node.input(i));
    request.inputs.push_back({graph.type_of(node.input(i)), constant ? constant->shape() : Shape(),
                              constant && i != kWeight ? *constant : Tensor()});
  }
  try {
    request.inputs[kData].shape = typical_data_shape(op, op.weight_shape(request.inputs[kWeight].shape));
    request.op->result_shapes(outlines_of(request.inputs));
  } catch (const Error&) {
    // The size may not suit the layer. Any other fault is for a plan to report.
    return;
  }
  context.candidates->pack(request);
}

}  // namespace blocq
