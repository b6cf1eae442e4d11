#include <algorithm>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "ops/recurrent/layer.h"
#include "ops/recurrent/recurrence.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

using enum RecurrentLayer::Input;

/// uint8 values less 128.
Tensor as_signed(const Tensor& bytes) {
  if (bytes.type() != DType::UInt8) return bytes;
  Tensor shifted(DType::Int8, bytes.shape());
  std::ranges::transform(bytes.elements<std::uint8_t>(), shifted.data<std::int8_t>(),
                         [](std::uint8_t byte) { return static_cast<std::int8_t>(byte - 128); });
  return shifted;
}

class Splitter {
 public:
  /// `constants` has the node's weights and their parameters, in their places.
  Splitter(const GraphView& graph, const Node& node, const std::vector<Tensor>& constants, std::int64_t size)
      : graph_(graph),
        node_(node),
        layer_(*node.as<RecurrentLayer>()),
        constants_(constants),
        size_(size),
        biases_(split_biases(layer_.params(), size, DType::Float32, constants[kBiases])),
        patch_(graph) {}

  Patch split() {
    const OpPtr op = Recurrence::of_layer(layer_.spec(), layer_.params().cell, size_);
    const GateWeights hidden = layer_.weights(constants_, kHiddenWeights);
    std::vector<ValueId> inputs(Recurrence::kResetBias + 1, kNoValue);
    inputs[kLengths] = converted(node_.input(kLengths), DType::Int64);
    for (const RecurrentInput index : {kInitialHidden, kInitialCell, kPeepholes})
      inputs[index] = converted(node_.input(index), DType::Float32);
    inputs[kSequence] = add_projection();
    inputs[Recurrence::kWeights] = patch_.derive(node_.inputs[kHiddenWeights], "recurrent panels", [&] {
      const Tensor logical =
          hidden.depth_first ? as_signed(hidden.values) : transposed(hidden.values, Ints{0, 2, 1});
      return pack(logical, dynamic_cast<const Recurrence&>(*op).packing(logical.type()).layout);
    });
    inputs[Recurrence::kScales] = constant("R_scale", hidden.scales);
    inputs[Recurrence::kZeroPoints] = constant("R_zero_point", as_signed(hidden.zero_points));
    inputs[Recurrence::kResetBias] = constant("reset_bias", biases_.reset);
    ValueId result = patch_.add(node_, op, std::move(inputs));
    for (const ValueId output : node_.outputs)
      patch_.replace(output, converted(result++, graph_.type_of(output)));
    return std::move(patch_);
  }

 private:
  ValueId constant(std::string_view role, const Tensor& tensor) {
    return tensor.defined() ? patch_.constant(str(node_.span.name, '.', role), tensor) : kNoValue;
  }

  ValueId converted(ValueId value, DType type) {
    if (value == kNoValue || patch_.type_of(value) == type) return value;
    if (const Tensor* known = patch_.tensor_of(value))
      return patch_.constant(graph_.name_of(value), cast(*known, type));
    return patch_.add(node_, make_cast(type), {value});
  }

  /// Adds the dense layer that projects the input, for both directions at once.
  ValueId add_projection() {
    const GateWeights weights = layer_.weights(constants_, kInputWeights);
    const std::int64_t columns = biases_.projection.size();
    std::vector<ValueId> inputs(kFirstEpilogueOperand, kNoValue);
    inputs[kData] = converted(node_.inputs[kSequence], DType::Float32);
    inputs[kWeight] = patch_.derive(node_.inputs[kInputWeights], "gate rows", [&] {
      const Tensor rows = weights.depth_first ? transposed(weights.values, Ints{0, 2, 1}) : weights.values;
      return rows.reshaped({columns, weights.depth()});
    });
    inputs[kBias] = constant("bias", biases_.projection);
    if (layer_.is_quantized()) {
      inputs[kData] = patch_.add(node_, make_op("DynamicQuantizeLinear", {}, 3), {inputs[kData]});
      inputs[kDataScale] = inputs[kData] + 1;
      inputs[kDataZeroPoint] = inputs[kData] + 2;
      inputs[kWeightScale] = constant("W_scale", weights.scales.reshaped({columns}));
      inputs[kWeightZeroPoint] = constant("W_zero_point", weights.zero_points.reshaped({columns}));
    }
    return patch_.add(node_, std::make_shared<FusedDense>(DenseParams{}), std::move(inputs));
  }

  const GraphView& graph_;
  const Node& node_;
  const RecurrentLayer& layer_;
  const std::vector<Tensor>& constants_;
  std::int64_t size_;
  GateBiases biases_;
  Patch patch_;
};

}  // namespace

Outcome split_recurrent_layer(const GraphView& graph, const Node& node) {
  const auto* layer = node.as<RecurrentLayer>();
  if (!layer) return {};
  if (graph.type_of(node.outputs[0]) == DType::Float64)
    return declined("it is float64, and only layers of up to 32 bits are offloaded");
  std::vector<Tensor> constants(kHiddenZeroPoints + 1);
  for (std::size_t i = kInputWeights; i < node.inputs.size(); ++i) {
    const ValueId value = node.inputs[i];
    if (value == kNoValue || (i >= kLengths && i <= kPeepholes)) continue;
    const Tensor* given = graph.constant(value);
    constants[i] = !given                       ? float_constant(graph, value)
                   : is_floating(given->type()) ? cast(*given, DType::Float32)
                                                : *given;
    if (!constants[i].defined()) return declined("its weights or biases are not constants");
  }
  std::int64_t size = 0;
  try {
    size = layer->check_weights(constants);
  } catch (const Error& error) {
    return declined(error.what());
  }
  const std::int64_t depth = layer->weights(constants, kInputWeights).depth();
  if (size == 0 || depth == 0) return declined("its weight is empty");
  if (std::max(size, depth) > kAlwaysSafeDepth)
    return declined("its sums have over ", kAlwaysSafeDepth, " terms");
  return Splitter(graph, node, constants, size).split();
}

}  // namespace blocq
