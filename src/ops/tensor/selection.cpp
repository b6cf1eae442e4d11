// Operators that keep the elements which meet a condition.
#include <optional>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/tensor/gather.h"

namespace blocq {
namespace {

Ints nonzero_positions(const Tensor& tensor) {
  const Tensor flags = cast(tensor, DType::Bool);
  Ints positions;
  for (std::int64_t i = 0; i < flags.size(); ++i) {
    if (flags.data<std::uint8_t>()[i] != 0) positions.push_back(i);
  }
  return positions;
}

class NonZero final : public DynamicOp {
 public:
  std::vector<DType> result_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    Ints positions = nonzero_positions(inputs[0]);
    const std::int64_t count = std::ssize(positions);
    Tensor coordinates(DType::Int64, {inputs[0].rank(), count});
    for (std::int64_t axis = inputs[0].rank(); axis-- > 0;) {
      const std::int64_t size = inputs[0].shape()[axis];
      for (std::int64_t i = 0; i < count; ++i) {
        coordinates.data<std::int64_t>()[axis * count + i] = positions[i] % size;
        positions[i] /= size;
      }
    }
    return {coordinates};
  }
};

class Compress final : public DynamicOp {
 public:
  explicit Compress(OpReader& reader) {
    if (const auto* axis = reader.find<std::int64_t>("axis")) axis_ = *axis;
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_type(inputs[1], DType::Bool, "the condition");
    return {inputs[0]};
  }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    require_rank(inputs[1], 1, "the condition");
    Ints positions = nonzero_positions(inputs[1]);
    const Tensor data = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
    const std::int64_t size = data.shape()[normalize_axis(axis_.value_or(0), data.rank())];
    std::erase_if(positions, [&](std::int64_t position) { return position >= size; });
    return {gathered(data, make_tensor({std::ssize(positions)}, positions), axis_.value_or(0))};
  }

 private:
  std::optional<std::int64_t> axis_;
};

const OpRegistration kRegistration = {
    {"NonZero", 1, 1, construct<NonZero>},
    {"Compress", 2, 2, construct<Compress>},
};

}  // namespace
}  // namespace blocq
