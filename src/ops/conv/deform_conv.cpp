#include <utility>

#include "ir/registry.h"
#include "ops/conv/kernel.h"
#include "ops/sampling/stencil.h"
#include "ops/support/channels.h"
#include "ops/support/float_op.h"
#include "ops/support/image.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class DeformConv final : public FloatOp<DeformConv> {
 public:
  explicit DeformConv(OpReader& reader)
      : conv_(Convolution::read(reader, false)), offset_groups_(reader.integer("offset_group", 1)) {}

  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override {
    return conv_.macs(inputs[kData].shape(), inputs[kWeight].shape());
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& data = inputs[kData].shape();
    const std::int64_t rank = Stencil::checked_rank(data);
    const Geometry geometry = conv_.geometry(data, inputs[kWeight].shape());
    if (offset_groups_ < 1 || data[1] % offset_groups_ != 0)
      fail(data[1], " channels cannot be split into ", offset_groups_, " offset groups");
    const std::int64_t points = checked_multiply(offset_groups_, element_count(geometry.kernel));
    for (const auto& [index, channels] :
         {std::pair{kOffsets, checked_multiply(points, rank)}, {kMask, points}}) {
      const Shape expected = image_shape(data[0], channels, geometry.output);
      if (inputs.has(index) && inputs[index].shape() != expected)
        fail("input ", +index, " must have shape ", expected, ", not ", inputs[index].shape());
    }
    require_bias(inputs[kBias], inputs[kWeight].shape()[0]);
    return {conv_.result_shape(data, inputs[kWeight].shape())};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& weight = inputs[kWeight].shape();
    const Geometry geometry = conv_.geometry(inputs[kData].shape(), weight);
    const std::int64_t taps = element_count(geometry.kernel);
    const Product product{weight[0] / conv_.groups, element_count(geometry.output), weight[1] * taps};
    const auto filters = [&](const BlockRequest& request) {
      return Matrix{
          inputs[kWeight], request.item % conv_.groups * product.rows * product.depth, {product.depth}, {1}}(
          request);
    };
    const auto patches = [&](const BlockRequest& request) {
      for (std::int64_t row = request.depth.begin; row < request.depth.end; ++row) {
        sample_row(inputs, geometry, request.item * weight[1] + row / taps, row % taps, request.free,
                   static_cast<T*>(request.buffer) + (row - request.depth.begin) * request.free.size());
      }
      return Block{request.buffer, request.free.size(), false};
    };
    multiply(product, filters, patches, outputs[0]);
    scale_channels(outputs[0], 1, {}, {}, inputs[kBias], outputs[0]);
  }

 private:
  enum Input : std::uint8_t { kData, kWeight, kOffsets, kBias, kMask };

  /// What one tap reads from one plane of the data for a range of output positions.
  template <class T>
  void sample_row(Inputs inputs, const Geometry& geometry, std::int64_t plane, std::int64_t tap,
                  Range positions, T* row) const {
    const std::int64_t count = element_count(geometry.output);
    const std::int64_t point =
        plane / (inputs[kData].shape()[1] / offset_groups_) * element_count(geometry.kernel) + tap;
    const T* values = inputs[kData].data<T>() + plane * element_count(geometry.input);
    const T* offsets = inputs[kOffsets].data<T>() + point * std::ssize(geometry.input) * count;
    const PerAxis tap_strides = strides_of(geometry.kernel);
    const PerAxis output_strides = strides_of(geometry.output);
    Stencil stencil;
    for (std::int64_t position = positions.begin; position < positions.end; ++position) {
      stencil.reset();
      for (std::int64_t axis = 0; axis < std::ssize(geometry.input); ++axis) {
        const std::int64_t pixel =
            position / output_strides[axis] % geometry.output[axis] * geometry.strides[axis] +
            tap / tap_strides[axis] % geometry.kernel[axis] * geometry.dilations[axis] -
            geometry.pads_begin[axis];
        stencil.add_axis(static_cast<double>(pixel) + offsets[axis * count + position], geometry.input[axis],
                         Sampling::Mode::Linear, Padding::Zeros);
      }
      *row++ =
          stencil.sum(values) * (inputs.has(kMask) ? inputs[kMask].data<T>()[point * count + position] : 1);
    }
  }

  Convolution conv_;
  std::int64_t offset_groups_;
};

const OpRegistration kRegistration = {{"DeformConv", 3, 5, construct<DeformConv>}};

}  // namespace
}  // namespace blocq
