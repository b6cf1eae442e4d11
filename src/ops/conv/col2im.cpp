#include "base/dtype.h"
#include "base/memory_budget.h"
#include "ir/registry.h"
#include "ops/matmul/tiled_product.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/grain.h"
#include "ops/support/image.h"
#include "ops/support/shapes.h"
#include "ops/window.h"

namespace blocq {
namespace {

/// The pixel that one tap of one window lies on, or -1 in the padding.
std::int64_t pixel_of(const Geometry& geometry, std::int64_t tap, std::int64_t window) {
  std::int64_t pixel = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = geometry.rank(); axis-- > 0; stride *= geometry.input[axis]) {
    const std::int64_t index = window % geometry.output[axis] * geometry.strides[axis] +
                               tap % geometry.kernel[axis] * geometry.dilations[axis] -
                               geometry.pads_begin[axis];
    if (index < 0 || index >= geometry.input[axis]) return -1;
    pixel += index * stride;
    window /= geometry.output[axis];
    tap /= geometry.kernel[axis];
  }
  return pixel;
}

template <class T>
void add_blocks(const Geometry& geometry, const T* blocks, std::int64_t planes, T* image) {
  const std::int64_t windows = element_count(geometry.output);
  const std::int64_t pixels = element_count(geometry.input);
  const MemoryCharge table(element_count(geometry.kernel) * windows * sizeof(std::int64_t));
  Ints targets(element_count(geometry.kernel) * windows);
  for (std::int64_t i = 0; i < std::ssize(targets); ++i)
    targets[i] = pixel_of(geometry, i / windows, i % windows);
  parallel_for(planes, grain_for(std::ssize(targets)), [&](std::int64_t begin, std::int64_t end) {
    const T* value = blocks + begin * std::ssize(targets);
    for (std::int64_t plane = begin; plane < end; ++plane) {
      for (const std::int64_t target : targets) {
        if (target >= 0) image[plane * pixels + target] += *value;
        ++value;
      }
    }
  });
}

class Col2Im final : public Op {
 public:
  explicit Col2Im(OpReader& reader) : window_(Window::read(reader)) {}

  bool shapes_depend_on(std::size_t input) const override { return input > 0; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0]);
    require_integer(inputs[1], "the image shape");
    require_integer(inputs[2], "the block shape");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 3);
    const Shape& blocks = inputs[0].shape();
    const Geometry geometry = geometry_of(inputs);
    const std::int64_t taps = element_count(geometry.kernel);
    if (blocks[1] % taps != 0 || blocks[2] != element_count(geometry.output)) {
      fail("the input ", blocks, " does not hold blocks of ", geometry.kernel, " at ", geometry.output,
           " positions");
    }
    return {image_shape(blocks[0], blocks[1] / taps, geometry.input)};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const DType type = product_type(inputs[0].type());
    const Tensor blocks = cast(inputs[0], type);
    Tensor image = Tensor::zeros(type, outputs[0].shape());
    const std::int64_t planes = size_between(image.shape(), 0, 2);
    if (type == DType::Float32) {
      add_blocks(geometry_of(inputs), blocks.data<float>(), planes, image.data<float>());
    } else if (type == DType::Float64) {
      add_blocks(geometry_of(inputs), blocks.data<double>(), planes, image.data<double>());
    } else {
      add_blocks(geometry_of(inputs), blocks.data<std::uint64_t>(), planes, image.data<std::uint64_t>());
    }
    cast_into(image, outputs[0]);
  }

 private:
  Geometry geometry_of(Inputs inputs) const {
    const Shape image = integers_of(inputs[1]);
    element_count(image);  // Refuses negative and huge sizes.
    return window_.resolve(image, integers_of(inputs[2]));
  }

  Window window_;
};

const OpRegistration kRegistration = {{"Col2Im", 3, 3, construct<Col2Im>}};

}  // namespace
}  // namespace blocq
