// AffineGrid is not expanded to ONNX's function body, which fails on sizes of 1.
#include "base/dtype.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"

namespace blocq {
namespace {

class AffineGrid final : public FloatOp<AffineGrid> {
 public:
  explicit AffineGrid(OpReader& reader) : aligns_corners_(reader.flag("align_corners", false)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[1], "the size");
    return FloatOp::result_types(inputs.first(1));
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = integers_of(inputs[1]);
    const std::int64_t axes = std::ssize(shape) - 2;
    if ((axes != 2 && axes != 3) || inputs[0].shape() != Shape{shape[0], axes, axes + 1})
      fail("matrices of shape ", inputs[0].shape(), " do not fit size ", shape);
    shape.erase(shape.begin() + 1);
    shape.push_back(axes);
    return {shape};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& shape = outputs[0].shape();
    const std::int64_t axes = shape.back();
    const std::int64_t points = outputs[0].size() / axes;
    parallel_for(points, grain_for(axes * axes), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t point = begin; point < end; ++point) {
        const T* row = inputs[0].data<T>() + point / (points / shape[0]) * axes * (axes + 1);
        for (std::int64_t i = 0; i < axes; ++i, row += axes + 1) {
          // A matrix's columns are x, y and z: the last axis comes first.
          T sum = row[axes];
          for (std::int64_t column = 0, rest = point; column < axes; rest /= shape[axes - column], ++column)
            sum += row[column] * coordinate<T>(rest % shape[axes - column], shape[axes - column]);
          outputs[0].data<T>()[point * axes + i] = sum;
        }
      }
    });
  }

 private:
  /// From -1 to 1. A single aligned point is at 1, as in ONNX Runtime.
  template <class T>
  T coordinate(std::int64_t index, std::int64_t size) const {
    if (aligns_corners_ && size == 1) return 1;
    return static_cast<T>(2 * index + 1 - size) / static_cast<T>(aligns_corners_ ? size - 1 : size);
  }

  bool aligns_corners_;
};

const OpRegistration kRegistration = {{"AffineGrid", 2, 2, construct<AffineGrid>}};

}  // namespace
}  // namespace blocq
