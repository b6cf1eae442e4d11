#include "runtime/dnnl/conv/staging.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kGrainBytes = 1 << 15;

void halve(const std::uint8_t* __restrict data, std::uint8_t* __restrict lower,
           std::uint8_t* __restrict upper, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    lower[i] = data[i] / 2;
    upper[i] = data[i] - lower[i];
  }
}

std::int64_t sampling_step(const WindowAxis& axis) { return axis.kernel == 1 ? axis.stride : 1; }

/// The input index that a staged one holds. Outside the input for padding.
std::int64_t source_of(const WindowAxis& axis, std::int64_t staged) {
  return staged * sampling_step(axis) - axis.pad_begin;
}

/// Stages one line of pixels.
struct LineCopy {
  WindowAxis width;
  std::int64_t pixels;
  std::int64_t groups;
  /// The size of one group of a pixel, in bytes: in the data, the part of it that is copied, and in the
  /// staged line.
  std::int64_t group_from;
  std::int64_t group_bytes;
  std::int64_t group_to;

  void fill(std::span<const std::uint8_t> zero_points, std::byte* to) const {
    const std::int64_t pixel_bytes = groups * group_to;
    if (zero_points.size() <= 1) {
      std::memset(to, zero_points.empty() ? 0 : zero_points[0], pixels * pixel_bytes);
      return;
    }
    for (std::int64_t i = 0; i < pixel_bytes; ++i) to[i] = std::byte{zero_points[i / group_to]};
    for (std::int64_t pixel = 1; pixel < pixels; ++pixel)
      std::memcpy(to + pixel * pixel_bytes, to, pixel_bytes);
  }

  void operator()(const std::byte* from, std::byte* to) const {
    const bool contiguous = sampling_step(width) == 1 && group_from == group_bytes && group_to == group_bytes;
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const std::int64_t x = source_of(width, pixel);
      if (x < 0 || x >= width.input) continue;
      const std::byte* source = from + x * groups * group_from;
      std::byte* place = to + pixel * groups * group_to;
      if (contiguous) {
        std::memcpy(place, source, std::min(pixels - pixel, width.input - x) * groups * group_bytes);
        return;
      }
      for (std::int64_t i = 0; i < groups; ++i)
        std::memcpy(place + i * group_to, source + i * group_from, group_bytes);
    }
  }
};

}  // namespace

bool runs_in_place(const ConvProblem& problem, bool has_zero_point) {
  const bool odd_bytes = problem.quantized() && problem.group_inputs() % 16 != 0;
  const Volume& volume = problem.volume;
  return std::ranges::all_of(std::array{volume.depth, volume.height, volume.width},
                             [&](const WindowAxis& axis) {
                               const std::int64_t span = (axis.kernel - 1) * axis.dilation;
                               const bool may_pad = !has_zero_point && problem.rank < 3 && axis.input > span;
                               const std::int64_t most = may_pad ? span : 0;
                               const bool crops = axis.pad_begin < 0 || axis.overhang() <= -axis.stride;
                               return !crops && axis.pad_begin <= most && axis.overhang() <= most &&
                                      !(odd_bytes && sampling_step(axis) > 1);
                             });
}

ConvProblem staged_problem(ConvProblem problem, std::int64_t channel_multiple) {
  problem.inputs = problem.groups * round_up(problem.group_inputs(), channel_multiple);
  problem.outputs = problem.groups * round_up(problem.group_outputs(), channel_multiple);
  for (std::size_t i = 0; i < 3; ++i) {
    WindowAxis& axis = problem.volume[i];
    if (axis.kernel == 1 || axis.output == 1) axis.stride = 1;
    axis.input = axis.extent();
    axis.pad_begin = 0;
  }
  return problem;
}

void stage_input(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* data,
                 std::span<const std::uint8_t> zero_points, void* staged) {
  const auto size = static_cast<std::int64_t>(element_size(whole.data_type));
  const Volume& axes = piece.problem.volume;
  const LineCopy copy{axes[2],
                      kernel.volume[2].input,
                      whole.groups,
                      whole.group_inputs() * size,
                      piece.problem.group_inputs() * size,
                      kernel.group_inputs() * size};
  const std::int64_t line_bytes = copy.pixels * copy.groups * copy.group_to;
  const auto stage_line = [&](std::int64_t line) {
    std::byte* to = static_cast<std::byte*>(staged) + line * line_bytes;
    copy.fill(zero_points, to);
    const std::int64_t plane = line / kernel.volume[1].input;
    const std::int64_t y = source_of(axes[1], line % kernel.volume[1].input);
    const std::int64_t z = source_of(axes[0], plane % kernel.volume[0].input);
    if (y < 0 || y >= axes[1].input || z < 0 || z >= axes[0].input) return;
    const std::int64_t pixel =
        ((plane / kernel.volume[0].input * axes[0].input + z) * axes[1].input + y) * axes[2].input;
    copy(static_cast<const std::byte*>(data) + pixel * copy.groups * copy.group_from +
             piece.first_channel * size,
         to);
  };
  parallel_for(whole.batch * kernel.volume[0].input * kernel.volume[1].input, kGrainBytes / line_bytes,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t line = begin; line < end; ++line) stage_line(line);
               });
}

void split_data(const void* data, std::int64_t count, std::uint8_t* halves) {
  parallel_for(count, kGrainBytes, [&](std::int64_t begin, std::int64_t end) {
    halve(static_cast<const std::uint8_t*>(data) + begin, halves + begin, halves + count + begin,
          end - begin);
  });
}

}  // namespace blocq::onednn
