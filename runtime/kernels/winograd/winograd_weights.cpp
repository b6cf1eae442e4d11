#include "runtime/kernels/winograd/winograd_weights.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "base/memory.h"
#include "runtime/micro/gemm_block.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kTaps = 9;
// The int16 weights of one step of one panel.
constexpr std::int64_t kStepWeights = kPanelStepBytes / 2;
template <class T>
using Lanes = std::array<T, kStepWeights>;
using TransformRow = std::array<std::int16_t, 3>;

// Winograd's weight transforms G, times 2 and times 24, so that they are whole. The last row of the second
// would be (0, 0, 24): its factor of 4 is left to the output transform, which keeps int8 weights within
// int16.
constexpr std::array<TransformRow, 4> kForTilesOf2 = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};
constexpr std::array<TransformRow, 6> kForTilesOf4 = {
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

// Sums wrap modulo 2^32 and come out times 4, or times 576 = 9 x 64. The 9 has an inverse modulo 2^32, but
// dividing by 4 or 64 leaves only 30 or 26 bits, including the sign.
constexpr std::int64_t result_bound(int tile) { return std::int64_t{1} << (tile == 2 ? 29 : 25); }

// Returns whether every output's raw sum stays within the bound, whatever the uint8 data.
bool sum_within_bound(const Tensor& centred, int tile, std::vector<std::int32_t>& sums) {
  const std::int64_t length = centred.size() / centred.shape()[0];
  for (const auto *weights = centred.data<std::int16_t>(), *end = weights + centred.size(); weights < end;
       weights += length) {
    std::int64_t sum = 0;
    std::int64_t magnitude = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      sum += weights[i];
      magnitude += std::abs(weights[i]);
    }
    const std::int64_t larger_sign = (magnitude + std::abs(sum)) / 2;
    if (larger_sign * UINT8_MAX >= result_bound(tile)) return false;
    sums.push_back(static_cast<std::int32_t>(sum));
  }
  return true;
}

template <class T>
Lanes<T> combine(const TransformRow row, const Lanes<T>& a, const Lanes<T>& b, const Lanes<T>& c) {
  Lanes<T> result;
  for (std::int64_t i = 0; i < kStepWeights; ++i)
    result[i] = static_cast<T>(row[0] * a[i] + row[1] * b[i] + row[2] * c[i]);
  return result;
}

// Transforms 16 outputs by 2 inputs at once. Returns whether all fit int16.
template <class T>
bool transform_step(const Tensor& centred, std::span<const TransformRow> transform, std::int64_t first_output,
                    std::int64_t first_input, std::int16_t* output, std::int64_t point_stride) {
  const std::int64_t inputs = centred.shape()[1];
  std::array<Lanes<T>, kTaps> taps{};
  for (std::int64_t lane = 0; lane < kStepWeights && first_output + lane / 2 < centred.shape()[0]; ++lane) {
    const std::int16_t* filter =
        centred.data<std::int16_t>() + ((first_output + lane / 2) * inputs + first_input + lane % 2) * kTaps;
    for (std::int64_t tap = 0; tap < kTaps; ++tap) taps[tap][lane] = filter[tap];
  }
  std::int32_t lost = 0;
  for (const TransformRow& vertical : transform) {
    const auto column = [&](std::size_t x) { return combine(vertical, taps[x], taps[3 + x], taps[6 + x]); };
    const std::array<Lanes<T>, 3> columns = {column(0), column(1), column(2)};
    for (const TransformRow& horizontal : transform) {
      const Lanes<T> point = combine(horizontal, columns[0], columns[1], columns[2]);
      for (std::int64_t i = 0; i < kStepWeights; ++i) {
        output[i] = static_cast<std::int16_t>(point[i]);
        if constexpr (sizeof(T) > 2) lost |= output[i] ^ point[i];
      }
      output += point_stride;
    }
  }
  return lost == 0;
}

WinogradWeights transform_weights(const Layer& layer, int tile) {
  const Tensor centred = layer.centred_weight();
  WinogradWeights weights;
  if (!sum_within_bound(centred, tile, weights.sums)) return {};

  const auto transform = tile == 2 ? std::span<const TransformRow>(kForTilesOf2) : kForTilesOf4;
  const std::int64_t points = std::ssize(transform) * std::ssize(transform);
  const std::int64_t blocks = divide_up(layer.outputs, kBlockColumns);
  const std::int64_t steps = layer.inputs / 2;
  weights.panels = Tensor(DType::Int16, {blocks, points, kBlockPanels, steps, kStepWeights});
  // The transform multiplies by at most 144, so without a zero point it cannot overflow int16, in which it is
  // much faster.
  const auto transform_one =
      layer.weight_zero_point().defined() ? transform_step<std::int32_t> : transform_step<std::int16_t>;
  std::atomic<bool> fits = true;
  parallel_for(blocks * kBlockPanels, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t panel = begin; panel < end; ++panel) {
      const std::int64_t first_step =
          (panel / kBlockPanels * points * kBlockPanels + panel % kBlockPanels) * steps;
      for (std::int64_t step = 0; step < steps; ++step) {
        std::int16_t* output = weights.panels.data<std::int16_t>() + (first_step + step) * kStepWeights;
        if (!transform_one(centred, transform, panel * kPanelColumns, 2 * step, output,
                           kBlockPanels * steps * kStepWeights))
          fits = false;
      }
    }
  });
  return fits ? std::move(weights) : WinogradWeights();
}

/// A tap along one axis is (point `plus` - point `minus`) / divisor, where -1 names no point.
struct TapFromPoints {
  int plus;
  int minus;
  int divisor;
};
constexpr std::array<TapFromPoints, 3> kFromTilesOf2 = {{{0, -1, 2}, {1, 2, 2}, {3, -1, 2}}};
constexpr std::array<TapFromPoints, 3> kFromTilesOf4 = {{{0, -1, 6}, {2, 1, 8}, {5, -1, 6}}};

// The reverse of transform_weights(), for one output.
void read_filter(const Tensor& panels, int tile, std::int64_t output, std::int32_t zero_point,
                 std::int8_t* filter) {
  const std::int64_t points = panels.shape()[1];
  const std::int64_t steps = panels.shape()[3];
  const std::int64_t panel = output / kPanelColumns;
  const std::int16_t* first =
      panels.data<std::int16_t>() + output % kPanelColumns * 2 +
      (panel / kBlockPanels * points * kBlockPanels + panel % kBlockPanels) * steps * kStepWeights;
  const std::array<TapFromPoints, 3>& taps = tile == 2 ? kFromTilesOf2 : kFromTilesOf4;
  for (std::int64_t input = 0; input < 2 * steps; ++input) {
    const auto point = [&](std::int64_t y, std::int64_t x) {
      return y < 0 || x < 0 ? 0
                            : first[((y * (tile + 2) + x) * kBlockPanels * steps + input / 2) * kStepWeights +
                                    input % 2];
    };
    for (const TapFromPoints& y : taps) {
      for (const TapFromPoints& x : taps) {
        const int scaled =
            point(y.plus, x.plus) - point(y.plus, x.minus) - point(y.minus, x.plus) + point(y.minus, x.minus);
        *filter++ = static_cast<std::int8_t>(scaled / (y.divisor * x.divisor) + zero_point);
      }
    }
  }
}

}  // namespace

std::shared_ptr<const WinogradWeights> winograd_weights(const Layer& layer, int tile) {
  auto weights =
      layer.derived<WinogradWeights>(str("winograd ", tile), [&] { return transform_weights(layer, tile); });
  if (weights->panels.defined())
    layer.hand_over([panels = weights->panels, tile](auto... where) { read_filter(panels, tile, where...); });
  return weights;
}

}  // namespace blocq::own
