// Recognizes activations that exporters write out as several nodes, such as GELU and HardSwish.
#include <cmath>
#include <numbers>

#include "ops/fused/pointwise.h"
#include "rewrite/pattern.h"
#include "simplify/rules.h"
#include "simplify/support/activation_of.h"

namespace blocq {
namespace {

using namespace pattern;  // NOLINT(google-build-using-namespace)
using Kind = Activation::Kind;

enum Capture : std::uint8_t { kX, kAlpha, kGate, kClip };

struct Spelling {
  Pattern pattern;
  Activation activation;
};

Pattern gelu(const Pattern& x, const Pattern& gate) { return product(x, number(0.5F), gate + number(1)); }

Pattern tanh_gelu(const Pattern& x) {
  constexpr float kOuter = 0.7978845608F;  // sqrt(2 / pi)
  constexpr float kCubic = 0.044715F;
  const Pattern cube = one_of({op("Pow", {x, number(3)}), (x * x) * x});
  const Pattern argument = one_of({number(kOuter) * (x + number(kCubic) * cube),
                                   product(x, number(kOuter), number(1) + product(x, x, number(kCubic))),
                                   x * (number(kOuter) + product(x, x, number(kOuter * kCubic)))});
  return gelu(x, op("Tanh", {argument}));
}

std::vector<Spelling> make_spellings() {
  constexpr float kRoot2 = std::numbers::sqrt2_v<float>;
  const Pattern x = any(kX);
  const Pattern relu6 = op("Clip", {x + number(3)}).as(kClip);
  const Pattern sixth = number(1.0F / 6);
  return {
      {gelu(x, op("Erf", {one_of({x / number(kRoot2), x * number(1 / kRoot2)})})), {Kind::Gelu}},
      {tanh_gelu(x), {Kind::GeluTanh}},
      {x * op("Sigmoid", {one_of({x, x * scalar(kAlpha)})}), {Kind::Swish}},
      {x * op("HardSigmoid", {x}).as(kGate), kHardSwish},
      {one_of({(x * relu6) / number(6), x * (relu6 / number(6)), product(x, relu6, sixth)}), kHardSwish},
      {x * op("Tanh", {op("Softplus", {x})}), {Kind::Mish}},
  };
}

/// Fills in the parameters that the pattern leaves open.
std::optional<Activation> complete(const GraphView& graph, const Match& found, Activation activation) {
  if (const Tensor* alpha = graph.constant(found[kAlpha])) activation.alpha = *alpha->data<float>();
  if (const Node* gate = graph.producer(found[kGate])) {
    activation.alpha = float_attribute(*gate, "alpha", 0.2F);
    activation.beta = float_attribute(*gate, "beta", 0.5F);
  }
  const Node* clip = graph.producer(found[kClip]);
  if (clip && activation_of(graph, *clip) != Activation{Kind::Clip, 0, 6}) return std::nullopt;
  return activation;
}

}  // namespace

Outcome recognize_activation(const GraphView& graph, const Node& node) {
  if (!is_any(*node.op, {"Mul", "Div"}) || graph.type_of(node.outputs[0]) != DType::Float32) return {};
  static const std::vector<Spelling> spellings = make_spellings();
  for (const Spelling& spelling : spellings) {
    const auto found = match(graph, spelling.pattern, node);
    if (!found || !is_private(graph, *found) || found->scalar_rank > graph.facts((*found)[kX]).min_rank)
      continue;
    const auto activation = complete(graph, *found, spelling.activation);
    if (!activation) continue;
    PointwiseParams params;
    params.epilogue.steps.emplace_back(*activation);
    return substitute(graph, node, node, std::make_shared<FusedPointwise>(std::move(params)), {(*found)[kX]});
  }
  return {};
}

}  // namespace blocq
