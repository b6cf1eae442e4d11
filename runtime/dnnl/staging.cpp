#include "runtime/dnnl/staging.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kGrainBytes = 1 << 15;

/// Wraps on overflow, which is why it counts in unsigned.
void add_contribution(const std::int32_t* __restrict values, const Contribution& contribution,
                      std::int64_t first_column, std::int32_t* __restrict sums, std::int64_t count) {
  if (contribution.sign == 1 && contribution.factor == 0) return add_integers(values, sums, count);
  const auto sign = static_cast<std::uint32_t>(contribution.sign);
  const auto factor = static_cast<std::uint32_t>(contribution.factor);
  const std::int32_t* __restrict offsets = contribution.offsets + first_column;
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<std::int32_t>(sums[i] + sign * values[i] + factor * offsets[i]);
  }
}

}  // namespace

void add_reals(const float* __restrict values, float* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += values[i];
}

void add_integers(const std::int32_t* __restrict values, std::int32_t* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<std::int32_t>(static_cast<std::uint32_t>(sums[i]) + values[i]);
  }
}

ConvProblem staged_problem(const Piece& piece, std::int64_t channel_multiple) {
  ConvProblem staged = piece.problem;
  staged.in_channels = round_up(staged.in_channels, channel_multiple);
  staged.out_channels = round_up(staged.out_channels, channel_multiple);
  for (Axis& axis : staged.axes) {
    axis.input = axis.reach();
    axis.pad = 0;
    if (axis.output == 1) axis.stride = 1;
  }
  return staged;
}

void stage_input(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* data,
                 std::uint8_t fill, void* staged) {
  const auto size = static_cast<std::int64_t>(element_size(whole.data_type));
  const auto& [depth, height, width] = piece.problem.axes;
  const std::int64_t group_from = whole.in_channels * size;
  const std::int64_t group_to = kernel.in_channels * size;
  const std::int64_t group_bytes = piece.problem.in_channels * size;
  const std::int64_t line_bytes = kernel.axes[2].input * whole.groups * group_to;
  const Range inside = {std::max<std::int64_t>(width.pad, 0),
                        std::min(kernel.axes[2].input, width.input + width.pad)};

  const auto stage_line = [&](std::int64_t line) {
    std::byte* to = static_cast<std::byte*>(staged) + line * line_bytes;
    std::memset(to, fill, line_bytes);
    const std::int64_t plane = line / kernel.axes[1].input;
    const std::int64_t y = line % kernel.axes[1].input - height.pad;
    const std::int64_t z = plane % kernel.axes[0].input - depth.pad;
    if (y < 0 || y >= height.input || z < 0 || z >= depth.input || inside.size() <= 0) return;
    const std::int64_t image = plane / kernel.axes[0].input;
    const std::int64_t pixel =
        ((image * depth.input + z) * height.input + y) * width.input + inside.begin - width.pad;
    const std::byte* from =
        static_cast<const std::byte*>(data) + pixel * whole.groups * group_from + piece.first_channel * size;
    to += inside.begin * whole.groups * group_to;
    const std::int64_t groups = inside.size() * whole.groups;
    if (group_from == group_bytes && group_to == group_bytes) {
      std::memcpy(to, from, groups * group_bytes);
    } else {
      for (std::int64_t i = 0; i < groups; ++i)
        std::memcpy(to + i * group_to, from + i * group_from, group_bytes);
    }
  };
  parallel_for(whole.batch * kernel.axes[0].input * kernel.axes[1].input, kGrainBytes / line_bytes,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t line = begin; line < end; ++line) stage_line(line);
               });
}

void accumulate(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* result,
                const Contribution& contribution, void* sums) {
  // Groups without padding between them are one run.
  const std::int64_t runs = kernel.out_channels == whole.out_channels ? 1 : whole.groups;
  const std::int64_t length = whole.columns() / runs;
  const auto whole_row = [&](std::int64_t row) {
    std::int64_t place = 0;
    std::int64_t stride = 1;
    for (std::size_t i = 3; i-- > 0; stride *= whole.axes[i].output) {
      place += (piece.first_pixel[i] + row % kernel.axes[i].output * piece.pixel_step[i]) * stride;
      row /= kernel.axes[i].output;
    }
    return place + row * stride;
  };
  parallel_for(kernel.rows(), kGrainBytes / (4 * whole.columns()), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t start = (whole.transposed ? whole_row(row) : row) * whole.columns();
      for (std::int64_t run = 0; run < runs; ++run) {
        const std::int64_t from = row * kernel.columns() + run * kernel.out_channels;
        const std::int64_t to = start + run * length;
        if (whole.quantized()) {
          add_contribution(static_cast<const std::int32_t*>(result) + from, contribution, run * length,
                           static_cast<std::int32_t*>(sums) + to, length);
        } else {
          add_reals(static_cast<const float*>(result) + from, static_cast<float*>(sums) + to, length);
        }
      }
    }
  });
}

}  // namespace blocq::onednn
