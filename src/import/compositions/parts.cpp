#include "import/compositions/parts.h"

#include <algorithm>
#include <numeric>

#include "base/limits.h"

namespace blocq {
namespace {

Ints axes_up_to(std::size_t rank) {
  if (rank > limits::kMaxRank) fail("rank ", rank, " is past the limit of ", limits::kMaxRank);
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

ValueId to_channels_first(Emitter& emit, ValueId value, std::size_t spatial_rank) {
  Ints order = axes_up_to(spatial_rank + 2);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return emit.add("Transpose", {value}, {{"perm", order}});
}

ValueId to_channels_last(Emitter& emit, ValueId value, std::size_t spatial_rank) {
  Ints order = axes_up_to(spatial_rank + 2);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return emit.add("Transpose", {value}, {{"perm", order}});
}

ValueId scaled_matmul(CompositionCall& call, ValueIds operands, ValueId data_scale, ValueId weight_scale) {
  Emitter& emit = call.emit;
  const ValueId sum = call.cast(emit.add("MatMulInteger", std::move(operands)), DType::Float32);
  const DType type = emit.graph().type_of(weight_scale);
  if (type == DType::Float32) return emit.add("Mul", {sum, emit.add("Mul", {data_scale, weight_scale})});
  // A sum can be past the range of float16.
  const ValueId scale =
      emit.add("Mul", {call.cast(data_scale, DType::Float32), call.cast(weight_scale, DType::Float32)});
  return call.cast(emit.add("Mul", {sum, scale}), type);
}

}  // namespace blocq
