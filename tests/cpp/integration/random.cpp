#include "integration/random.h"

#include <algorithm>

#include "base/dtype.h"

namespace blocq::test {

std::int64_t Random::between(std::int64_t lowest, std::int64_t highest) {
  state_ += 0x9e3779b97f4a7c15U;
  std::uint64_t bits = (state_ ^ (state_ >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return lowest + static_cast<std::int64_t>((bits ^ (bits >> 31U)) % (highest - lowest + 1));
}

float Random::real(float lowest, float highest) {
  return lowest + (highest - lowest) * static_cast<float>(between(0, 1 << 24)) * 0x1p-24F;
}

std::int64_t Random::near_block(std::int64_t highest) {
  while (true) {
    const std::int64_t block = pick({4, 8, 16, 16, 24, 32, 48, 64, 64, 128, 256, 512});
    const std::int64_t size = block * pick({1, 1, 2, 3, 4, 5}) + pick({-3, -1, 0, 0, 1, 2, 4, 13});
    if (size <= highest) return size;
  }
}

Tensor Random::bytes(DType type, const Shape& shape, Fill fill, std::int64_t centre) {
  const IntegerRange range = range_of(type);
  const auto draw = [&] {
    switch (fill) {
      case Fill::Extremes:
        return one_in(2) ? range.lowest : range.highest;
      case Fill::Highest:
        return range.highest;
      case Fill::Lowest:
        return range.lowest;
      case Fill::Near:
        return std::clamp(centre + between(-3, 3), range.lowest, range.highest);
      case Fill::Moderate:
        return range.lowest + between(64, 192);
      default:
        return between(range.lowest, range.highest);
    }
  };
  Tensor tensor(type, shape);
  std::generate_n(tensor.data<std::uint8_t>(), tensor.size(),
                  [&] { return static_cast<std::uint8_t>(draw()); });
  return tensor;
}

Tensor Random::reals(const Shape& shape, float lowest, float highest) {
  Tensor tensor(DType::Float32, shape);
  std::generate_n(tensor.data<float>(), tensor.size(), [&] { return real(lowest, highest); });
  return tensor;
}

}  // namespace blocq::test
