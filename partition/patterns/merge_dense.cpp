#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "partition/patterns/patterns.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

using Layers = std::vector<const Node*>;

/// A weight that others read is left alone, since merging would copy it.
bool is_mergeable(const GraphView& graph, const Node& node) {
  const auto* dense = node.as<FusedDense>();
  return dense && dense->params().output_widths.empty() && dense->params().epilogue.operand_count() == 0 &&
         !dense->params().integer_result && graph.use_count(node.inputs[kWeight]) == 1;
}

bool same_value(const GraphView& graph, ValueId a, ValueId b) {
  return a == b ||
         (graph.constant(a) && graph.constant(b) && same_elements(*graph.constant(a), *graph.constant(b)));
}

bool are_alike(const GraphView& graph, const Node& a, const Node& b) {
  const Tensor& weight = *graph.constant(a.inputs[kWeight]);
  const Tensor& other = *graph.constant(b.inputs[kWeight]);
  const auto same = [&](ContractionInput input) { return same_value(graph, a.input(input), b.input(input)); };
  return a.inputs[kData] == b.inputs[kData] && weight.type() == other.type() &&
         weight.shape() == other.shape() &&
         a.as<FusedDense>()->params().epilogue == b.as<FusedDense>()->params().epilogue && same(kDataScale) &&
         same(kDataZeroPoint) && same(kWeightZeroPoint);
}

/// Joins one input of all layers along the output channels. One that a layer leaves out counts as
/// `otherwise`.
ValueId join_floats(const GraphView& graph, const Layers& layers, ContractionInput input, float otherwise,
                    Patch& patch) {
  const std::int64_t width = graph.constant(layers[0]->inputs[kWeight])->shape()[0];
  Floats joined;
  ValueId present = kNoValue;
  for (const Node* layer : layers) {
    if (layer->input(input) != kNoValue) present = layer->input(input);
    const Floats part = spread(graph.constant(layer->input(input)), width, otherwise);
    joined.insert(joined.end(), part.begin(), part.end());
  }
  return present == kNoValue ? kNoValue : patch.constant(graph.name_of(present), make_vector(joined));
}

ValueId join_rows(const GraphView& graph, const Layers& layers, ContractionInput input, Patch& patch) {
  std::vector<Tensor> parts;
  std::string name;
  for (const Node* layer : layers) {
    parts.push_back(*graph.constant(layer->inputs[input]));
    name += str(name.empty() ? "" : "+", graph.name_of(layer->inputs[input]));
  }
  return patch.constant(name, make_op("Concat", {{"axis", 0}})->evaluate(parts).front());
}

}  // namespace

Outcome merge_dense_layers(const GraphView& graph, const Node& node) {
  if (!is_mergeable(graph, node)) return {};
  // The others come later, but read only what this one reads and constants, so they can move up to it.
  Layers layers = {&node};
  for (const Node* user : graph.some_users(node.inputs[kData])) {
    const bool is_later = user != &node && graph.position(user->outputs[0]) < 0;
    if (is_later && is_mergeable(graph, *user) && are_alike(graph, node, *user)) layers.push_back(user);
  }
  if (layers.size() < 2) return {};

  Patch patch(graph);
  std::vector<ValueId> inputs = node.inputs;
  inputs.resize(kFirstEpilogueOperand, kNoValue);
  inputs[kWeight] = join_rows(graph, layers, kWeight, patch);
  inputs[kWeightScale] = join_floats(graph, layers, kWeightScale, 1, patch);
  inputs[kBias] = join_floats(graph, layers, kBias, 0, patch);
  if (const Tensor* zero_points = graph.constant(inputs[kWeightZeroPoint]);
      zero_points && zero_points->size() > 1)
    inputs[kWeightZeroPoint] = join_rows(graph, layers, kWeightZeroPoint, patch);
  DenseParams params = node.as<FusedDense>()->params();
  params.output_widths.assign(layers.size(), graph.constant(node.inputs[kWeight])->shape()[0]);
  ValueId output = patch.add(node, std::make_shared<FusedDense>(std::move(params)), std::move(inputs));
  for (const Node* layer : layers) patch.replace(layer->outputs[0], output++);
  return patch;
}

}  // namespace blocq
