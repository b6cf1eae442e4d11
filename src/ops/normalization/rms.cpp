// ONNX's RMSNormalization, and ONNX Runtime's SimplifiedLayerNormalization, which is in ONNX's domain too.
#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kData, kScale };

/// The second output is 1 / sqrt(mean square + epsilon) for each row.
class RmsNormalization final : public Op {
 public:
  explicit RmsNormalization(OpReader& reader)
      : axis_(reader.integer("axis", -1)), epsilon_(reader.number("epsilon", 1e-5F)) {
    // The squares are added up in float64, which is at least what `stash_type` can ask for.
    reader.ignore("stash_type");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[kData]);
    require_floating(inputs[kScale], "the scale");
    return {inputs[kScale], DType::Float32};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& shape = inputs[kData].shape();
    if (!broadcasts_to(inputs[kScale].shape(), shape))
      fail("the scale ", inputs[kScale].shape(), " does not broadcast to ", shape);
    std::vector<Shape> shapes = {shape, roots_shape(shape)};
    shapes.resize(spec().output_count);
    return shapes;
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor data = cast(inputs[kData], DType::Float64);
    Tensor factors(DType::Float64, roots_shape(data.shape()));
    const std::int64_t length = data.size() / factors.size();
    parallel_for(factors.size(), grain_for(length), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        double sum = 0;
        for (const double value : data.elements<double>().subspan(row * length, length)) sum += value * value;
        factors.data<double>()[row] = 1 / std::sqrt(sum / static_cast<double>(length) + epsilon_);
      }
    });
    const OpPtr multiply = make_op("Mul");
    const Tensor normalized = multiply->evaluate(std::vector{data, factors})[0];
    cast_into(multiply->evaluate(std::vector{normalized, cast(inputs[kScale], DType::Float64)})[0],
              outputs[0]);
    if (outputs.size() > 1) cast_into(factors, outputs[1]);
  }

  Traits traits() const override { return {.in_regions = InRegions::IfFused, .keeps_rank = true}; }

 private:
  Shape roots_shape(Shape shape) const {
    std::fill(shape.begin() + normalize_axis(axis_, std::ssize(shape)), shape.end(), 1);
    return shape;
  }

  std::int64_t axis_;
  float epsilon_;
};

const OpRegistration kRegistration = {
    {"RMSNormalization", 2, 2, construct<RmsNormalization>},
    {"SimplifiedLayerNormalization", 2, 2, construct<RmsNormalization>, 2},
};

}  // namespace
}  // namespace blocq
