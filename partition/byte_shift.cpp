#include "partition/byte_shift.h"

#include <cstring>

#include "base/dtype.h"
#include "base/text.h"

namespace blocq {

Tensor shift_by_128(const Tensor& tensor, const std::optional<Packing>& packing) {
  if (!is_8bit(tensor.type())) fail("expected an 8-bit tensor, not ", tensor.type());
  Tensor result(shifted_type(tensor.type()), tensor.shape());
  const auto* from = tensor.data<std::uint8_t>();
  auto* to = result.data<std::uint8_t>();
  const std::int64_t size = tensor.size();
  std::int64_t i = 0;
  for (std::uint64_t eight = 0; i + 8 <= size; i += 8) {
    std::memcpy(&eight, from + i, 8);
    eight ^= 0x8080808080808080U;
    std::memcpy(to + i, &eight, 8);
  }
  for (; i < size; ++i) to[i] = from[i] ^ 0x80U;
  if (!packing || size == element_count(packing->logical_shape)) return result;
  return pack(crop(unpack(result, *packing), packing->logical_shape), packing->layout);
}

}  // namespace blocq
