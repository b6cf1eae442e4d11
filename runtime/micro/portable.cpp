#include <algorithm>
#include <array>
#include <cstring>

#include "base/memory.h"
#include "ops/blockwise/rounding.h"
#include "runtime/micro/microkernel.h"

// Sums are unsigned here, since they may wrap.
namespace blocq::own {
namespace {

constexpr std::int64_t kLanes = 8;

template <class Data, class Weight>
std::uint32_t products(const void* data_step, const void* weight_step) {
  std::array<Data, kStepBytes / sizeof(Data)> data;
  std::array<Weight, data.size()> weights;
  std::memcpy(data.data(), data_step, kStepBytes);
  std::memcpy(weights.data(), weight_step, kStepBytes);
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < data.size(); ++i) sum += data[i] * weights[i];
  return sum;
}

std::uint32_t step(Arithmetic arithmetic, const void* data, const void* weights) {
  return arithmetic == Arithmetic::Widened ? products<std::int16_t, std::int16_t>(data, weights)
                                           : products<std::uint8_t, std::int8_t>(data, weights);
}

void multiply(Arithmetic arithmetic, const GemmBlock& block) {
  for (std::int64_t row = 0; row < std::ssize(block.rows); ++row) {
    for (std::int64_t column = 0; column < block.panels * kPanelColumns; ++column) {
      const std::byte* weights =
          block.weights + column / kPanelColumns * block.panel_stride + column % kPanelColumns * kStepBytes;
      std::uint32_t sum = 0;
      for (const std::int64_t run : block.run_offsets) {
        for (std::int64_t i = 0; i < block.steps_per_run; ++i, weights += block.step_stride)
          sum += step(arithmetic, block.rows[row] + run + i * kStepBytes, weights);
      }
      block.sums[row * block.sums_stride + column] = static_cast<std::int32_t>(sum);
    }
  }
}

void sum_rows(const GemmBlock& block, std::int64_t run_bytes, std::uint8_t centre, std::int32_t* sums) {
  for (const std::byte* row : block.rows) {
    std::uint32_t sum = 0;
    for (const std::int64_t run : block.run_offsets) {
      for (std::int64_t i = 0; i < run_bytes; ++i) sum += std::to_integer<int>(row[run + i]) - centre;
    }
    *sums++ = static_cast<std::int32_t>(sum);
  }
}

void widen(const std::uint8_t* input, std::int64_t count, std::uint8_t zero_point, std::int16_t* output) {
  for (std::int64_t i = 0; i < count; ++i) output[i] = static_cast<std::int16_t>(input[i] - zero_point);
}

using Matrix = std::array<std::array<int, 6>, 6>;

constexpr Matrix kInputOf2x2 = {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}};
constexpr Matrix kOutputOf2x2 = {{{1, 1, 1, 0}, {0, 1, -1, -1}}};
constexpr Matrix kInputOf4x4 = {{{4, 0, -5, 0, 1, 0},
                                 {0, -4, -4, 1, 1, 0},
                                 {0, 4, -4, -1, 1, 0},
                                 {0, -2, -1, 2, 1, 0},
                                 {0, 2, -1, -2, 1, 0},
                                 {0, 4, 0, -5, 0, 1}}};
constexpr Matrix kOutputOf4x4 = {
    {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 4}}};

/// Element (y, x) of M V M', where `value(i)` gives the square V row by row.
template <class Value>
std::uint32_t transformed(const Matrix& m, int side, int y, int x, const Value& value) {
  std::uint32_t sum = 0;
  for (int i = 0; i < side * side; ++i)
    sum += static_cast<std::uint32_t>(value(i)) * (m[y][i / side] * m[x][i % side]);
  return sum;
}

void transform_input(int tile, const std::uint8_t* const* pixels, std::int64_t channels, std::int16_t* points,
                     std::int64_t point_stride) {
  const int side = tile + 2;
  for (int point = 0; point < side * side; ++point) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      points[point * point_stride + channel] =
          static_cast<std::int16_t>(transformed(tile == 2 ? kInputOf2x2 : kInputOf4x4, side, point / side,
                                                point % side, [&](int i) { return pixels[i][channel]; }));
    }
  }
}

void transform_output(int tile, const std::int32_t* points, std::int64_t point_stride, std::int64_t columns,
                      std::int32_t* sums, std::int64_t line_stride) {
  for (int pixel = 0; pixel < tile * tile; ++pixel) {
    const int y = pixel / tile;
    const int x = pixel % tile;
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::uint32_t scaled = transformed(tile == 2 ? kOutputOf2x2 : kOutputOf4x4, tile + 2, y, x,
                                               [&](int i) { return points[i * point_stride + column]; });
      sums[y * line_stride + x * kBlockColumns + column] =
          tile == 2 ? static_cast<std::int32_t>(scaled) >> 2
                    : static_cast<std::int32_t>(scaled * kInverseOfNine) >> 6;
    }
  }
}

void record_histories(Arithmetic arithmetic, const HistoryLine& line, std::int32_t* histories) {
  for (std::int64_t channel = 0; channel < line.channels; ++channel) {
    for (std::int64_t x = 0; x < line.length; ++x) {
      std::int32_t* place = &histories[(channel / kLanes * line.length + x) * kLanes + channel % kLanes];
      const std::uint32_t earlier = x < line.dilation ? 0 : place[-line.dilation * kLanes];
      const std::int64_t pixel = x - line.padding_before;
      const bool real = pixel >= 0 && pixel < line.real_pixels;
      *place = static_cast<std::int32_t>(
          earlier << (8 * element_bytes(arithmetic)) |
          (real ? line.input[pixel * line.pixel_stride + channel] : line.padding[channel]));
    }
  }
}

void multiply_histories(Arithmetic arithmetic, const DepthwiseLine& line, std::int32_t* sums,
                        std::int64_t sums_stride) {
  const std::int64_t steps = std::ssize(line.steps);
  for (std::int64_t x = 0; x < line.pixels; ++x) {
    for (std::int64_t channel = 0; channel < line.channels; ++channel) {
      const std::int64_t vector = channel / kLanes;
      const std::int64_t lane = channel % kLanes;
      std::uint32_t sum = 0;
      for (std::int64_t i = 0; i < steps; ++i) {
        sum += step(arithmetic, &line.steps[i][(vector * line.length + x * line.stride) * kLanes + lane],
                    &line.weights[(vector * steps + i) * kLanes + lane]);
      }
      sums[x * sums_stride + channel] = static_cast<std::int32_t>(sum);
    }
  }
}

void multiply_blockwise(const BlockwiseProduct& product) {
  constexpr std::int64_t kUnit = BlockFormat::kUnitInputs;
  const BlockFormat& format = product.format;
  auto* codes = reinterpret_cast<std::uint8_t*>(product.scratch);
  for (std::int64_t i = 0; i < product.panels * kPanelColumns * format.blocks(); ++i) {
    const std::int64_t column = i / format.blocks();
    const StoredBlock stored(format, product.weights, column, i % format.blocks());
    stored.read_codes(codes);
    for (std::int64_t row = 0; row < product.rows.count; ++row) {
      const std::int64_t block = row / kRoundedTileRows * format.blocks() + i % format.blocks();
      const std::int8_t* values =
          product.rows.values + block * format.units() * kRoundedUnitBytes + row % kRoundedTileRows * kUnit;
      std::int32_t sum = 0;
      for (std::int64_t unit = 0; unit < format.units(); ++unit) {
        for (std::int64_t k = 0; k < kUnit; ++k)
          sum += values[unit * kRoundedUnitBytes + k] * codes[unit * kUnit + k];
      }
      const RoundedTerms& terms = product.rows.terms[block * kRoundedTileRows + row % kRoundedTileRows];
      float& total = product.totals[row * kBlockColumns + column];
      total = add_block(format, sum, {terms.scale, static_cast<std::int32_t>(-terms.negated_sum)},
                        stored.scale(), stored.zero_point(), total);
    }
  }
}

}  // namespace

constinit const Microkernel kPortable = {.name = "plain",
                                         .step_cycles = {.quads = 64, .widened = 32},
                                         .finish_cycles = 8,
                                         .lanes = kLanes,
                                         .multiply = multiply,
                                         .sum_rows = sum_rows,
                                         .widen = widen,
                                         .transform_input = transform_input,
                                         .transform_output = transform_output,
                                         .record_histories = record_histories,
                                         .multiply_histories = multiply_histories,
                                         .multiply_blockwise = multiply_blockwise};

}  // namespace blocq::own
