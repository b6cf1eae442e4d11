#include "runtime/compare/saturation.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ops/support/shapes.h"

namespace blocq {
namespace {

using Pair = std::array<int, 2>;

bool overflows(const Pair& data, const Pair& weight) {
  const int sum = data[0] * weight[0] + data[1] * weight[1];
  return sum < std::numeric_limits<std::int16_t>::min() || sum > std::numeric_limits<std::int16_t>::max();
}

/// The pairs of uint8 values that two neighbouring channels take at the same position. A pair is left out if
/// another is at least as large in both values.
std::vector<Pair> largest_pairs(const Tensor& data, const AxisView& view, std::int64_t channel) {
  const int flip = data.type() == DType::Int8 ? 0x80 : 0;
  std::array<int, 256> largest_second{};
  for (std::int64_t outer = 0; outer < view.outer; ++outer) {
    const std::uint8_t* first = data.data<std::uint8_t>() + (outer * view.size + channel) * view.inner;
    for (std::int64_t i = 0; i < view.inner; ++i) {
      int& second = largest_second[first[i] ^ flip];
      second = std::max(second, first[view.inner + i] ^ flip);
    }
  }
  std::vector<Pair> pairs;
  for (int first = 255; first > 0; --first) {
    if (largest_second[first] > (pairs.empty() ? 0 : pairs.back()[1]))
      pairs.push_back({first, largest_second[first]});
  }
  return pairs;
}

}  // namespace

std::int64_t count_saturating_pairs(const Contraction& op, Inputs inputs) {
  const Tensor& data = inputs[kData];
  if (inputs[kWeight].type() != DType::Int8 || data.size() == 0 || inputs[kWeight].size() == 0) return 0;
  const Tensor weight = op.logical_weight(inputs[kWeight]);
  const bool is_matmul = dynamic_cast<const FusedMatMul*>(&op) != nullptr;
  const AxisView channels = view_around(data.shape(), dynamic_cast<const FusedConv*>(&op) ? 1 : -1);
  const AxisView weights =
      view_around(weight.shape(), is_matmul ? std::max<std::int64_t>(weight.rank() - 2, 0) : 1);
  const std::int64_t groups = channels.size / weights.size;

  std::int64_t count = 0;
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t channel = 0; channel + 1 < weights.size; channel += 2) {
      const std::vector<Pair> pairs = largest_pairs(data, channels, group * weights.size + channel);
      for (std::int64_t unit = group * weights.outer / groups; unit < (group + 1) * weights.outer / groups;
           ++unit) {
        const std::int8_t* first =
            weight.data<std::int8_t>() + (unit * weights.size + channel) * weights.inner;
        for (std::int64_t tap = 0; tap < weights.inner; ++tap) {
          const Pair both = {first[tap], first[weights.inner + tap]};
          if (overflows({255, 255}, both) &&
              std::ranges::any_of(pairs, [&](const Pair& pair) { return overflows(pair, both); }))
            ++count;
        }
      }
    }
  }
  return count;
}

}  // namespace blocq
