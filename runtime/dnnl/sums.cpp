#include "runtime/dnnl/sums.h"

namespace blocq::onednn {

bool has_zero_point(const Operand& zero_point) {
  if (!zero_point.constant.defined()) return zero_point.present();
  return std::ranges::any_of(zero_point.constant.elements<std::uint8_t>(),
                             [](auto byte) { return byte != 0; });
}

std::int32_t zero_point_at(const void* data, DType type, std::int64_t index) {
  if (!data) return 0;
  return type == DType::Int8 ? std::int32_t{static_cast<const std::int8_t*>(data)[index]}
                             : std::int32_t{static_cast<const std::uint8_t*>(data)[index]};
}

void add_integers(const std::int32_t* __restrict values, std::int32_t* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<std::int32_t>(static_cast<std::uint32_t>(sums[i]) + values[i]);
  }
}

}  // namespace blocq::onednn
