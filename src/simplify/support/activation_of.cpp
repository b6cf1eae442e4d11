#include "simplify/support/activation_of.h"

#include <limits>

#include "simplify/support/constants.h"

namespace blocq {
namespace {

using Kind = Activation::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::optional<Activation> clip_of(const GraphView& graph, const Node& node) {
  const auto bound = [&](std::size_t input, std::string_view name, float limit) -> std::optional<float> {
    if (node.input(input) == kNoValue) return float_attribute(node, name, limit);
    return float_scalar(graph, node.input(input), 1);
  };
  const auto low = bound(1, "min", -kInfinity);
  const auto high = bound(2, "max", kInfinity);
  if (low && high && *low <= *high) return Activation{Kind::Clip, *low, *high};
  return std::nullopt;
}

}  // namespace

std::optional<Activation> activation_of(const GraphView& graph, const Node& node) {
  const Op& op = *node.op;
  if (graph.type_of(node.input(0)) != DType::Float32) return std::nullopt;
  if (op.is("Relu")) return Activation{Kind::Clip, 0, kInfinity};
  if (op.is("Clip")) return clip_of(graph, node);
  if (op.is("LeakyRelu")) return Activation{Kind::LeakyRelu, float_attribute(node, "alpha", 0.01F)};
  if (op.is("Tanh")) return Activation{Kind::Tanh};
  if (op.is("Sigmoid")) return Activation{Kind::Sigmoid};
  if (op.is("Mish")) return Activation{Kind::Mish};
  if (op.is("Swish")) return Activation{Kind::Swish, float_attribute(node, "alpha", 1)};
  if (op.is("HardSwish")) return kHardSwish;
  if (op.is("HardSigmoid"))
    return Activation{Kind::HardSigmoid, float_attribute(node, "alpha", 0.2F),
                      float_attribute(node, "beta", 0.5F)};
  if (op.is("Gelu"))
    return Activation{op.spec().attributes.get<std::string>("approximate", "") == "tanh" ? Kind::GeluTanh
                                                                                         : Kind::Gelu};
  if (op.is("PRelu")) {
    if (const auto slope = float_scalar(graph, node.input(1), graph.facts(node.inputs[0]).min_rank))
      return Activation{Kind::LeakyRelu, *slope};
  }
  return std::nullopt;
}

}  // namespace blocq
