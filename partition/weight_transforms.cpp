#include "partition/weight_transforms.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/parallel.h"
#include "base/text.h"

namespace blocq {
namespace {

constexpr std::int64_t kGrain = 1 << 16;

void require_int8(const Tensor& weight) {
  if (weight.type() != DType::Int8) fail("expected an int8 weight, not ", weight.type());
}

template <class To, class Function>
void transform_int8(const std::int8_t* from, To* to, std::int64_t count, const Function& function) {
  // A loop of fixed length between distinct arrays is what compilers vectorize at every optimization level.
  constexpr std::int64_t kBlock = 64;
  std::int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    std::array<To, kBlock> block;
    for (std::int64_t j = 0; j < kBlock; ++j) block[j] = static_cast<To>(function(from[i + j]));
    std::ranges::copy(block, to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<To>(function(from[i]));
}

template <class Function>
Tensor map_bytes(const Tensor& tensor, DType type, const Function& function) {
  Tensor result(type, tensor.shape());
  parallel_for(tensor.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    transform_int8(tensor.data<std::int8_t>() + begin, result.data<std::int8_t>() + begin, end - begin,
                   function);
  });
  return result;
}

}  // namespace

Tensor shift_by_128(const Tensor& tensor) {
  if (!is_8bit(tensor.type())) fail("expected an 8-bit tensor, not ", tensor.type());
  return map_bytes(tensor, shifted_type(tensor.type()), [](std::int8_t byte) { return byte ^ 0x80; });
}

Tensor widen_weight(const Tensor& weight, const Tensor& zero_point) {
  require_int8(weight);
  Tensor wide(DType::Int16, weight.shape());
  if (wide.size() == 0) return wide;
  const std::int64_t channels = weight.rank() == 0 ? 1 : weight.shape()[0];
  if (zero_point.defined() && zero_point.size() != 1 && zero_point.size() != channels)
    fail("the weight has ", channels, " channels but ", zero_point.size(), " zero points");
  const std::int64_t length = weight.size() / channels;
  parallel_for(channels, kGrain / length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t channel = begin; channel < end; ++channel) {
      const auto zero = static_cast<std::int16_t>(
          zero_point.defined() ? integer_at(zero_point, channel % zero_point.size()) : 0);
      transform_int8(weight.data<std::int8_t>() + channel * length,
                     wide.data<std::int16_t>() + channel * length, length,
                     [zero](std::int8_t value) { return value - zero; });
    }
  });
  return wide;
}

SplitWeight split_weight(const Tensor& weight) {
  require_int8(weight);
  if (std::ranges::all_of(weight.elements<std::int8_t>(), [](std::int8_t w) { return w == low_part(w); }))
    return {weight, {}};
  return {map_bytes(weight, DType::Int8, [](std::int8_t w) { return low_part(w); }),
          map_bytes(weight, DType::Int8, [](std::int8_t w) { return w - low_part(w); })};
}

}  // namespace blocq
