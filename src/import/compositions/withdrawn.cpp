// The experimental operators that ONNX withdrew in opset 10. Old exporters wrote them, and ONNX Runtime runs
// them.
#include <algorithm>
#include <limits>

#include "import/compositions/call.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueId float_input(Call& call) {
  require_floating(call.emit.graph().type_of(call.input(0)));
  return call.input(0);
}

ValueIds affine(Call& call) {
  const ValueId product = call.scaled(float_input(call), call.reader.number("alpha", 1));
  return {call.emit.add("Add", {product, call.emit.number(call.reader.number("beta", 0), product)})};
}

ValueIds scale(Call& call) {
  const ValueId data = float_input(call);
  return {call.emit.add("Mul", {data, call.emit.number(call.reader.number("scale", 1), data)})};
}

ValueIds image_scaler(Call& call) {
  const ValueId product = scale(call)[0];
  const auto* bias = call.reader.find<Floats>("bias");
  if (!bias || bias->empty()) return {product};
  const ValueId per_channel = call.emit.constant(make_tensor({1, std::ssize(*bias), 1, 1}, *bias));
  return {call.emit.add("Add", {product, call.converted(per_channel, call.emit.graph().type_of(product))})};
}

// alpha * function(beta * x)
ValueIds scaled_function(Call& call) {
  const ValueId argument = call.scaled(float_input(call), call.reader.required<float>("beta"));
  const ValueId result = call.emit.add(call.spec.type == "ScaledTanh" ? "Tanh" : "Softplus", {argument});
  return {call.scaled(result, call.reader.required<float>("alpha"))};
}

ValueIds crop(Call& call) {
  Emitter& emit = call.emit;
  const Ints border = call.reader.required<Ints>("border");
  const Ints sizes = call.reader.integers("scale");
  if (border.size() != 4 || std::ranges::min(border) < 0)
    fail("attribute 'border' is ", border, ", but must be the 4 margins left, top, right and bottom");
  if (!sizes.empty() && (sizes.size() != 2 || std::ranges::min(sizes) < 1))
    fail("attribute 'scale' is ", sizes, ", but must be a height and a width");
  const auto before = [](std::int64_t margin) {
    return margin == 0 ? std::numeric_limits<std::int64_t>::max() : -margin;
  };
  const Ints ends = sizes.empty() ? Ints{before(border[3]), before(border[2])}
                                  : Ints{checked_add(border[1], sizes[0]), checked_add(border[0], sizes[1])};
  const ValueId box = emit.add("Slice", {call.input(0), emit.integers({border[1], border[0]}),
                                         emit.integers(ends), emit.integers({2, 3})});
  // Slice clamps at the image's edge, so the Reshape is there to fail on a box that reaches past it.
  return {sizes.empty() ? box : emit.add("Reshape", {box, emit.integers({0, 0, sizes[0], sizes[1]})})};
}

ValueIds dynamic_slice(Call& call) { return {call.emit.add("Slice", call.inputs)}; }

const CompositionRegistration kRegistration = {
    {"Affine", 1, affine, kOnnxDomain},
    {"Crop", 1, crop, kOnnxDomain},
    {"DynamicSlice", 4, dynamic_slice, kOnnxDomain},
    {"ImageScaler", 1, image_scaler, kOnnxDomain},
    {"ParametricSoftplus", 1, scaled_function, kOnnxDomain},
    {"Scale", 1, scale, kOnnxDomain},
    {"ScaledTanh", 1, scaled_function, kOnnxDomain},
};

}  // namespace
}  // namespace blocq
