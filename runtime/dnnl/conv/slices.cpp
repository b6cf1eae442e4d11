#include "runtime/dnnl/conv/slices.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/memory.h"

namespace blocq::onednn {
namespace {

std::int64_t taps_between_phases(const WindowAxis& axis, bool transposed) {
  return transposed ? axis.stride / std::gcd(axis.stride, axis.dilation) : 1;
}

std::vector<Taps> axis_phases(const WindowAxis& axis, bool transposed) {
  const std::int64_t step = taps_between_phases(axis, transposed);
  std::vector<Taps> phases;
  for (std::int64_t first = 0; first < std::min(step, axis.kernel); ++first) {
    phases.push_back({first, step, divide_up(axis.kernel - first, step)});
  }
  return phases;
}

/// Where the slice's taps lie in one channel of the kernel. A transposed convolution meets them in reverse.
std::vector<std::int64_t> tap_offsets(const ConvProblem& problem, const Slice& slice) {
  std::vector<std::int64_t> offsets = {0};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Taps& taps = slice.taps[axis];
    std::vector<std::int64_t> longer;
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < taps.count; ++i) {
        longer.push_back(offset * problem.volume[axis].kernel + taps.first + i * taps.step);
      }
    }
    offsets = std::move(longer);
  }
  if (problem.transposed) std::ranges::reverse(offsets);
  return offsets;
}

bool sums_exactly(const ConvProblem& problem, const Slice& slice, const Tensor& weight) {
  const std::int64_t length =
      slice.channels.size() * slice.taps[0].count * slice.taps[1].count * slice.taps[2].count;
  if (length * 128 <= kExactWeightSum) return true;
  const Tensor rows = slice_weight(weight, problem, slice, slice.channels.size(), problem.group_outputs());
  for (std::int64_t start = 0; start < rows.size(); start += length) {
    std::int64_t positive = 0;
    std::int64_t total = 0;
    for (const std::int8_t value : rows.elements<std::int8_t>().subspan(start, length)) {
      positive += std::max<std::int8_t>(value, 0);
      total += value;
    }
    if (std::max(positive, positive - total) > kExactWeightSum) return false;
  }
  return true;
}

/// Leaves the first half in `slice` and returns the second.
Slice halve(Slice& slice) {
  Slice rest = slice;
  if (slice.channels.size() > 1) {
    // Whole vectors of channels, while there are enough.
    const std::int64_t half = slice.channels.size() / 2;
    slice.channels.end = rest.channels.begin = slice.channels.begin + (half > 16 ? round_up(half, 16) : half);
    return rest;
  }
  const auto axis = std::ranges::max_element(slice.taps, {}, &Taps::count) - slice.taps.begin();
  slice.taps[axis].count /= 2;
  rest.taps[axis].count -= slice.taps[axis].count;
  rest.taps[axis].first += slice.taps[axis].count * slice.taps[axis].step;
  return rest;
}

}  // namespace

std::vector<Slice> phases_of(const ConvProblem& problem) {
  std::vector<Slice> slices;
  for (const Taps& depth : axis_phases(problem.volume[0], problem.transposed)) {
    for (const Taps& height : axis_phases(problem.volume[1], problem.transposed)) {
      for (const Taps& width : axis_phases(problem.volume[2], problem.transposed)) {
        slices.push_back({{0, problem.group_inputs()}, {depth, height, width}});
      }
    }
  }
  return slices;
}

std::int64_t count_pieces(const ConvProblem& problem, const Target& target) {
  const auto phases = [&](const WindowAxis& axis) {
    return std::min(taps_between_phases(axis, problem.transposed), axis.kernel);
  };
  const Volume& volume = problem.volume;
  return (runs_by_planes(problem, target) ? volume.depth.kernel : phases(volume.depth)) *
         phases(volume.height) * phases(volume.width);
}

std::vector<Slice> cut_into_planes(const std::vector<Slice>& slices) {
  std::vector<Slice> planes;
  for (const Slice& slice : slices) {
    const Taps& taps = slice.taps[0];
    for (std::int64_t i = 0; i < taps.count; ++i)
      planes.emplace_back(slice).taps[0] = {taps.first + i * taps.step, taps.step, 1};
  }
  return planes;
}

std::vector<Slice> cut_for_exact_sums(const ConvProblem& problem, std::vector<Slice> slices,
                                      const std::vector<Tensor>& weights) {
  for (std::size_t i = 0; i < slices.size();) {
    if (std::ranges::all_of(weights,
                            [&](const Tensor& weight) { return sums_exactly(problem, slices[i], weight); })) {
      ++i;
    } else {
      slices.push_back(halve(slices[i]));
    }
  }
  return slices;
}

Piece piece_of(const ConvProblem& problem, const Slice& slice) {
  Piece piece{problem, slice.channels.begin};
  piece.problem.transposed = false;
  piece.problem.inputs = problem.groups * slice.channels.size();
  for (std::size_t i = 0; i < 3; ++i) {
    const WindowAxis& whole = problem.volume[i];
    const Taps& taps = slice.taps[i];
    WindowAxis& axis = piece.problem.volume[i];
    axis.kernel = taps.count;
    axis.pad_begin -= taps.first * whole.dilation;
    if (problem.transposed) {
      // The slice's first tap takes input q to output q * stride - axis.pad_begin.
      const std::int64_t first_input =
          axis.pad_begin > 0 ? divide_up(axis.pad_begin, whole.stride) : axis.pad_begin / whole.stride;
      piece.first_pixel[i] = first_input * whole.stride - axis.pad_begin;
      piece.pixel_step[i] = whole.stride;
      axis.output = divide_up(whole.output - piece.first_pixel[i], whole.stride);
      axis.stride = 1;
      axis.dilation /= std::gcd(whole.stride, whole.dilation);
      axis.pad_begin = (taps.count - 1) * axis.dilation - first_input;
    }
    if (axis.kernel == 1) axis.dilation = 1;
  }
  return piece;
}

Tensor slice_weight(const Tensor& weight, const ConvProblem& problem, const Slice& slice,
                    std::int64_t in_channels, std::int64_t out_channels) {
  const std::vector<std::int64_t> taps = tap_offsets(problem, slice);
  const std::int64_t all_taps = problem.volume.taps();
  const bool taps_in_order = std::ssize(taps) == all_taps && std::ranges::is_sorted(taps);
  if (taps_in_order && slice.channels.size() == problem.group_inputs() &&
      in_channels == problem.group_inputs() && out_channels == problem.group_outputs()) {
    return weight;
  }
  Tensor result =
      Tensor::zeros(weight.type(), {problem.groups * out_channels, in_channels, std::ssize(taps)});
  const std::size_t size = element_size(weight.type());
  for (std::int64_t column = 0; column < problem.outputs; ++column) {
    const std::int64_t row =
        column / problem.group_outputs() * out_channels + column % problem.group_outputs();
    const std::byte* from =
        weight.data<std::byte>() + (column * problem.group_inputs() + slice.channels.begin) * all_taps * size;
    std::byte* to = result.data<std::byte>() + row * in_channels * taps.size() * size;
    if (taps_in_order) {
      std::memcpy(to, from, slice.channels.size() * all_taps * size);
      continue;
    }
    for (std::int64_t channel = 0; channel < slice.channels.size(); ++channel, from += all_taps * size) {
      for (const std::int64_t tap : taps) to = std::copy_n(from + tap * size, size, to);
    }
  }
  return result;
}

}  // namespace blocq::onednn
