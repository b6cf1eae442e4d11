#include <algorithm>
#include <cstring>
#include <functional>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/pool/kernels.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class MaxUnpool final : public Op {
 public:
  explicit MaxUnpool(OpReader& reader)
      : window_(read_pool_window(reader)), as_onnxruntime_(reader.flag("as_onnxruntime", false)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 2; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    require_type(inputs[1], DType::Int64, "the indices");
    require_indices(type_at(inputs, 2), "the output shape");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs[1].shape() != inputs[0].shape()) {
      fail("the indices have shape ", inputs[1].shape(), ", but the input has shape ", inputs[0].shape());
    }
    const Shape natural = natural_shape(inputs[0].shape());
    if (!inputs.has(2)) return {natural};
    Shape shape = integers_of(inputs[2]);
    if (shape.size() != natural.size() || element_count(shape) < element_count(natural)) {
      fail("the output shape ", shape, " cannot hold the unpooled shape ", natural);
    }
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    const Shape addressed = addressed_shape(inputs[1], output.shape());
    const std::int64_t count = element_count(addressed);
    const PerAxis strides = strides_of(output.shape());
    const std::size_t bytes = element_size(output.type());
    std::memset(output.data(), 0, output.byte_size());
    for (std::int64_t i = 0; i < inputs[0].size(); ++i) {
      const std::int64_t target =
          offset_of(normalize_index(inputs[1].data<std::int64_t>()[i], count), addressed, strides);
      std::memcpy(output.data<std::byte>() + target * bytes, inputs[0].data<std::byte>() + i * bytes, bytes);
    }
  }

 private:
  /// The shape that the indices refer to. In MaxPool, PyTorch and ONNX Runtime that is the output's. In
  /// ONNX's reference it is natural_shape(), which is then padded at its far ends. The latter is used only if
  /// the indices fit their windows that way and not the other.
  Shape addressed_shape(const Tensor& indices, const Shape& output) const {
    const Shape natural = natural_shape(indices.shape());
    if (as_onnxruntime_ || output == natural || !std::ranges::equal(output, natural, std::greater_equal{}))
      return output;
    return !lie_in_windows(indices, output) && lie_in_windows(indices, natural) ? natural : output;
  }

  /// Whether each index, as a position in `shape`, is within the window that it was pooled from.
  bool lie_in_windows(const Tensor& indices, const Shape& shape) const {
    const Geometry geometry =
        window_.resolve_transposed(spatial_shape(indices.shape()), window_.kernel_shape);
    for (std::int64_t i = 0; i < indices.size(); ++i) {
      std::int64_t index = indices.data<std::int64_t>()[i];
      std::int64_t window = i;
      for (std::size_t axis = geometry.rank(); axis-- > 0;) {
        if (shape[axis + 2] == 0) return false;
        const std::int64_t start =
            window % geometry.input[axis] * geometry.strides[axis] - geometry.pads_begin[axis];
        const std::int64_t place = index % shape[axis + 2] - start;
        if (place < 0 || place > (geometry.kernel[axis] - 1) * geometry.dilations[axis]) return false;
        index /= shape[axis + 2];
        window /= geometry.input[axis];
      }
      if (index != window) return false;
    }
    return true;
  }

  Shape natural_shape(const Shape& data) const {
    const Geometry geometry = window_.resolve_transposed(spatial_shape(data), window_.kernel_shape);
    return image_shape(data[0], data[1], geometry.output);
  }

  Window window_;
  /// Not one of ONNX's attributes. The ONNX Runtime plugin sets it, to get the same result as its host.
  bool as_onnxruntime_;
};

const OpRegistration kRegistration = {{"MaxUnpool", 2, 3, construct<MaxUnpool>}};

}  // namespace
}  // namespace blocq
