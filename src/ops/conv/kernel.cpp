#include "ops/conv/kernel.h"

#include <array>

#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

/// Elements of one input line that one tap reads for consecutive windows.
struct Segment {
  std::int64_t source;
  std::int64_t column;
  std::int64_t count;
};

/// The data as a matrix with a row per (channel, tap) and a column per output position. The zero point is
/// subtracted, so padding reads as 0.
class Patches {
 public:
  Patches(const Tensor& data, Ints zero_points, const Geometry& geometry, std::int64_t groups,
          bool transposed)
      : data_(data),
        geometry_(geometry),
        zero_points_(std::move(zero_points)),
        transposed_(transposed),
        plane_(element_count(geometry.input)),
        taps_(element_count(geometry.kernel)),
        group_channels_(data.shape()[1] / groups) {}

  Block operator()(const BlockRequest& request) const {
    if (is_pointwise()) {
      return Matrix{
          data_, request.item * group_channels_ * plane_, {1}, {plane_}, &zero_point_of(request)}(request);
    }
    visit_factor(data_, [&]<class T>(const T* elements) {
      gather(elements + request.item * group_channels_ * plane_, request,
             static_cast<BlockElement<T>*>(request.buffer));
    });
    return {request.buffer, request.free.size(), false};
  }

 private:
  using Segments = std::array<Segment, kMaxBlockSide>;

  /// The data has one zero point for all groups, or one for each.
  const std::int64_t& zero_point_of(const BlockRequest& request) const {
    return zero_points_[request.item % zero_points_.size()];
  }

  bool is_pointwise() const {
    for (std::size_t axis = 0; axis < geometry_.rank(); ++axis) {
      if (geometry_.strides[axis] != 1 || geometry_.pads_begin[axis] != 0) return false;
    }
    return taps_ == 1 && geometry_.input == geometry_.output;
  }

  /// The offset of the input line that a tap reads for an output line, or -1 if it reads none.
  std::int64_t source_line(std::int64_t output_line, const PerAxis& shifts) const {
    std::int64_t offset = 0;
    std::int64_t stride = geometry_.input.back();
    for (std::size_t axis = geometry_.rank() - 1; axis-- > 0; stride *= geometry_.input[axis]) {
      const std::int64_t position = axis == 0 ? output_line : output_line % geometry_.output[axis];
      if (axis > 0) output_line /= geometry_.output[axis];
      const std::int64_t step = geometry_.strides[axis];
      if (transposed_ && (position - shifts[axis]) % step != 0) return -1;
      const std::int64_t index =
          transposed_ ? (position - shifts[axis]) / step : position * step + shifts[axis];
      if (index < 0 || index >= geometry_.input[axis]) return -1;
      offset += index * stride;
    }
    return offset;
  }

  std::span<const Segment> find_segments(std::int64_t tap, Range columns, Segments& segments) const {
    PerAxis shifts;
    for (std::size_t axis = geometry_.rank(); axis-- > 0; tap /= geometry_.kernel[axis]) {
      shifts[axis] = tap % geometry_.kernel[axis] * geometry_.dilations[axis] - geometry_.pads_begin[axis];
    }
    const std::int64_t shift = shifts[geometry_.rank() - 1];
    const std::int64_t step = geometry_.strides.back();
    const std::int64_t width = geometry_.output.back();
    const Range inside = steps_within(shift, step, width, {0, geometry_.input.back()});
    std::size_t count = 0;
    for (std::int64_t line = columns.begin / width; line * width < columns.end; ++line) {
      const std::int64_t source = source_line(line, shifts);
      if (source < 0) continue;
      const std::int64_t origin = line * width - columns.begin;
      const Range wanted{std::max<std::int64_t>(-origin, 0), std::min(columns.size() - origin, width)};
      if (transposed_) {
        const Range read = steps_within(shift, step, geometry_.input.back(), wanted);
        segments[count] = {source + read.begin, origin + read.begin * step + shift, read.size()};
      } else {
        const std::int64_t first = std::max(wanted.begin, inside.begin);
        segments[count] = {source + first * step + shift, origin + first,
                           std::min(wanted.end, inside.end) - first};
      }
      if (segments[count].count > 0) ++count;
    }
    return {segments.data(), count};
  }

  template <class T, class Real>
  void copy(const T* __restrict source, std::int64_t count, Real zero, Real* __restrict row) const {
    const std::int64_t step = geometry_.strides.back();
    if (step == 1) {
      for (std::int64_t i = 0; i < count; ++i) row[i] = static_cast<Real>(source[i]) - zero;
    } else if (transposed_) {
      for (std::int64_t i = 0; i < count; ++i) row[i * step] = static_cast<Real>(source[i]) - zero;
    } else {
      for (std::int64_t i = 0; i < count; ++i) row[i] = static_cast<Real>(source[i * step]) - zero;
    }
  }

  template <class T>
  void gather(const T* channels, const BlockRequest& request, BlockElement<T>* block) const {
    const Range rows = request.depth;
    std::fill_n(block, rows.size() * request.free.size(), 0);
    const auto zero = static_cast<BlockElement<T>>(zero_point_of(request));
    Segments storage;
    for (std::int64_t first = rows.begin; first < std::min(rows.begin + taps_, rows.end); ++first) {
      const std::span<const Segment> segments = find_segments(first % taps_, request.free, storage);
      for (std::int64_t row = first, channel = first / taps_; row < rows.end; row += taps_, ++channel) {
        for (const Segment& segment : segments) {
          copy(channels + channel * plane_ + segment.source, segment.count, zero,
               block + (row - rows.begin) * request.free.size() + segment.column);
        }
      }
    }
  }

  const Tensor& data_;
  const Geometry& geometry_;
  Ints zero_points_;
  bool transposed_;
  std::int64_t plane_;
  std::int64_t taps_;
  std::int64_t group_channels_;
};

}  // namespace

Convolution Convolution::read(OpReader& reader, bool transposed) {
  return {Window::read(reader), reader.integer("group", 1), transposed};
}

Geometry Convolution::geometry(const Shape& data, const Shape& weight) const {
  const Shape input = spatial_shape(data);
  if (weight.size() != data.size()) fail("the weight ", weight, " must have the rank of the input ", data);
  if (window.ceil_mode) fail("attribute 'ceil_mode' is for pools only");
  if (groups < 1 || groups > limits::kMaxElements)
    fail("attribute 'group' is ", groups, ", which is out of range");
  if (data[1] % groups != 0 || data[1] / groups != weight[1]) {
    fail("the input has ", data[1], " channels, but the weight takes ", weight[1], " in each of ", groups,
         " group(s)");
  }
  if (weight[0] % groups != 0) fail(weight[0], " output channels cannot be split into ", groups, " groups");
  const Shape kernel = spatial_shape(weight);
  return transposed ? window.resolve_transposed(input, kernel) : window.resolve(input, kernel);
}

Shape Convolution::result_shape(const Shape& data, const Shape& weight) const {
  const Geometry resolved = geometry(data, weight);
  return image_shape(data[0], weight[0], resolved.output);
}

std::int64_t Convolution::macs(const Shape& data, const Shape& weight) const {
  const Geometry resolved = geometry(data, weight);
  const std::int64_t positions =
      saturating_multiply(data[0], element_count(transposed ? resolved.input : resolved.output));
  return saturating_multiply(positions, element_count(weight));
}

void Convolution::run(const Tensor& data, const Tensor& data_zero_point, const Weight& weight,
                      const Shape& weight_shape, Tensor& sums) const {
  const Geometry resolved = geometry(data.shape(), weight_shape);
  const Ints zero_points = zero_points_of(weight.zero_point);
  const Product product{.rows = weight_shape[0] / groups,
                        .columns = element_count(resolved.output),
                        .depth = size_between(weight_shape, 1, std::ssize(weight_shape))};
  const auto filters = [&](const BlockRequest& request) {
    return weight.matrix(product.depth, zero_points, request.item % groups * product.rows)(request);
  };
  multiply(product, filters, Patches(data, zero_points_of(data_zero_point), resolved, groups, transposed),
           sums);
}

}  // namespace blocq
