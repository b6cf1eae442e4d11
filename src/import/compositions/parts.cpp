#include "import/compositions/parts.h"

namespace blocq {

ValueId scaled_matmul(CompositionCall& call, ValueIds operands, ValueId data_scale, ValueId weight_scale) {
  Emitter& emit = call.emit;
  const ValueId sum = emit.cast(emit.add("MatMulInteger", std::move(operands)), DType::Float32);
  const DType type = emit.graph().type_of(weight_scale);
  if (type == DType::Float32) return emit.add("Mul", {sum, emit.add("Mul", {data_scale, weight_scale})});
  // A sum can be past the range of float16.
  const ValueId scale =
      emit.add("Mul", {emit.cast(data_scale, DType::Float32), emit.cast(weight_scale, DType::Float32)});
  return emit.cast(emit.add("Mul", {sum, scale}), type);
}

}  // namespace blocq
