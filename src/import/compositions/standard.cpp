// Standard operators whose function body ONNX's library lacks, or has for some opsets and ranks only.
#include "import/compositions/call.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds swiglu(Call& call) {
  const ValueId gate = call.emit.add("Swish", {call.input(0)}, call.forwarded());
  return {call.emit.add("Mul", {gate, call.input(1)})};
}

ValueId normalized_axes(Call& call) {
  Emitter& emit = call.emit;
  if (const auto* axes = call.reader.find<Ints>("axes")) return emit.integers(*axes);
  if (call.spec.opset < 9 && call.reader.flag("across_channels", false)) return emit.integers({0, 1, 2, 3});
  // Those of the default axes that the input has.
  const ValueId count = emit.add("Sub", {emit.rank(call.input(0)), emit.integers({1})});
  return emit.add("Slice", {emit.integers({0, 2, 3}), emit.integers({0}), count});
}

ValueIds mean_variance_normalization(Call& call) {
  // The epsilon of ONNX's definition. It keeps a constant input from giving NaN.
  constexpr float kEpsilon = 1e-9F;
  Emitter& emit = call.emit;
  const DType type = emit.graph().type_of(call.input(0));
  require_floating(type);
  const ValueId data = type == DType::Float64 ? call.input(0) : call.converted(call.input(0), DType::Float32);
  const ValueId axes = normalized_axes(call);
  const ValueId centred = emit.add("Sub", {data, emit.add("ReduceMean", {data, axes})});
  if (call.spec.opset < 9 && !call.reader.flag("normalize_variance", true))
    return {call.converted(centred, type)};
  const ValueId variance = emit.add("ReduceMean", {emit.add("Mul", {centred, centred}), axes});
  const ValueId deviation = emit.add("Add", {emit.add("Sqrt", {variance}), emit.number(kEpsilon, data)});
  return {call.converted(emit.add("Div", {centred, deviation}), type)};
}

const CompositionRegistration kRegistration = {
    {"MeanVarianceNormalization", 1, mean_variance_normalization, kOnnxDomain},
    {"SwiGLU", 2, swiglu, kOnnxDomain},
};

}  // namespace
}  // namespace blocq
