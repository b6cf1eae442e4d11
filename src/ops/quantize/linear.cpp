// QuantizeLinear and DequantizeLinear.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/quantize/arithmetic.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kValues, kScale, kZeroPoint };

constexpr std::int64_t kGrain = 16384;
constexpr std::int64_t kChunk = 512;

/// Consecutive elements whose parameters are the same (step 0) or consecutive too (step 1).
struct Run {
  std::int64_t first;
  std::int64_t count;
  std::int64_t parameter;
  std::int64_t step;
};

DType optional_type(OpReader& reader, std::string_view name) {
  const std::int64_t number = reader.integer(name, 0);
  return number == 0 ? DType::Undefined : dtype_attribute(number, name);
}

void require_quantized(DType type, std::string_view what) {
  if (!is_integer(type) || element_size(type) > 4)
    fail(what, " must be an integer of up to 32 bits, not ", type);
}

class LinearQuantization : public Op {
 public:
  explicit LinearQuantization(OpReader& reader)
      : axis_(reader.integer("axis", 1)),
        block_size_(reader.integer("block_size", 0)),
        output_type_(optional_type(reader, "output_dtype")) {
    if (block_size_ < 0 || block_size_ > limits::kMaxElements) {
      fail("attribute 'block_size' is ", block_size_, ", which is out of range");
    }
  }

  std::vector<Shape> result_shapes(Inputs inputs) const final {
    const Tensor& values = inputs[kValues];
    const Tensor& scale = inputs[kScale];
    const Tensor& zero_point = inputs[kZeroPoint];
    if (values.rank() == 0) {
      require_one_element(scale, "the scale of a scalar");
    } else if (scale.size() != 1 || scale.rank() > 1) {
      const std::int64_t axis = normalize_axis(axis_, values.rank());
      Shape expected = {values.shape()[axis]};
      if (block_size_ > 0) {
        expected = values.shape();
        expected[axis] = divide_up(expected[axis], block_size_);
      }
      if (scale.shape() != expected) {
        fail("the scale has shape ", scale.shape(), ", but axis ", axis, " of the input ", values.shape(),
             " calls for ", expected);
      }
    }
    if (zero_point.defined() && zero_point.shape() != scale.shape() &&
        (zero_point.size() != 1 || scale.size() != 1)) {
      fail("the zero point has shape ", zero_point.shape(), ", but the scale has shape ", scale.shape());
    }
    return {values.shape()};
  }

  Traits traits() const override { return {.elementwise = Elementwise::FirstInput}; }

 protected:
  DType output_type_or(DType otherwise) const {
    return output_type_ == DType::Undefined ? otherwise : output_type_;
  }

  /// Whether the runs are long and each has one scale, so that 8-bit vector code pays.
  bool has_uniform_runs(Inputs inputs) const {
    return inputs[kScale].size() == 1 ||
           (view_around(inputs[kValues].shape(), axis_).inner > 1) == (block_size_ == 0);
  }

  static Quantization quantization_of(Inputs inputs, DType type, const Run& run) {
    const std::int64_t zero_point =
        inputs.has(kZeroPoint) ? integer_at(inputs[kZeroPoint], run.parameter) : 0;
    return {type, inputs[kScale].data<float>()[run.parameter], static_cast<std::int32_t>(zero_point)};
  }

  void for_each_run(Inputs inputs, std::int64_t longest, FunctionRef<void(const Run&)> visit) const {
    parallel_for(inputs[kValues].size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        Run run = run_from(inputs, begin);
        run.count = std::min({run.count, end - begin, longest});
        visit(run);
        begin += run.count;
      }
    });
  }

  /// The general path, which computes in float64 because that holds every supported type exactly.
  template <class Function>
  void transform(Inputs inputs, Tensor& output, Function function) const {
    const Tensor& values = inputs[kValues];
    const Tensor scales = cast(inputs[kScale], DType::Float64);
    const Tensor zero_points = inputs.has(kZeroPoint) ? cast(inputs[kZeroPoint], DType::Float64)
                                                      : Tensor::zeros(DType::Float64, scales.shape());
    for_each_run(inputs, kChunk, [&](const Run& run) {
      std::array<double, kChunk> wide;
      convert(values.type(), values.data<std::byte>() + run.first * element_size(values.type()),
              DType::Float64, wide.data(), run.count);
      for (std::int64_t i = 0; i < run.count; ++i) {
        const std::int64_t parameter = run.parameter + i * run.step;
        wide[i] = function(wide[i], scales.data<double>()[parameter], zero_points.data<double>()[parameter]);
      }
      convert(DType::Float64, wide.data(), output.type(),
              output.data<std::byte>() + run.first * element_size(output.type()), run.count);
    });
  }

 private:
  Run run_from(Inputs inputs, std::int64_t first) const {
    if (inputs[kScale].size() == 1) return {first, inputs[kValues].size() - first, 0, 0};
    const AxisView view = view_around(inputs[kValues].shape(), axis_);
    const std::int64_t inner = first % view.inner;
    const std::int64_t index = first / view.inner % view.size;
    if (block_size_ == 0) {
      return view.inner == 1 ? Run{first, view.size - index, index, 1}
                             : Run{first, view.inner - inner, index, 0};
    }
    const std::int64_t block =
        first / (view.inner * view.size) * divide_up(view.size, block_size_) + index / block_size_;
    if (view.inner > 1) return {first, view.inner - inner, block * view.inner + inner, 1};
    return {first, std::min(block_size_ - index % block_size_, view.size - index), block, 0};
  }

  std::int64_t axis_;
  std::int64_t block_size_;
  DType output_type_;
};

double round_to(DType precision, double value) {
  if (precision == DType::Float32) return static_cast<float>(value);
  if (precision == DType::Float16) return static_cast<float>(Float16::from(static_cast<float>(value)));
  if (precision == DType::BFloat16) return static_cast<float>(BFloat16::from(static_cast<float>(value)));
  return value;
}

class QuantizeLinear final : public LinearQuantization {
 public:
  explicit QuantizeLinear(OpReader& reader)
      : LinearQuantization(reader), precision_(optional_type(reader, "precision")) {
    reader.ignore("saturate");  // Integers always saturate.
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (inputs[kValues] != DType::Int32) require_floating(inputs[kValues]);
    if (inputs[kScale] != DType::Int32) require_floating(inputs[kScale], "the scale");
    const DType zero_point = type_at(inputs, kZeroPoint);
    const DType type = output_type_or(zero_point == DType::Undefined ? DType::UInt8 : zero_point);
    if (zero_point != DType::Undefined) require_type(zero_point, type, "the zero point");
    require_quantized(type, "the output");
    return {type};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    const DType precision = precision_ == DType::Undefined ? inputs[kScale].type() : precision_;
    if (is_8bit(output.type()) && precision == DType::Float32 && inputs[kValues].type() == precision &&
        inputs[kScale].type() == precision && has_uniform_runs(inputs)) {
      for_each_run(inputs, output.size(), [&](const Run& run) {
        quantize_8bit(quantization_of(inputs, output.type(), run), inputs[kValues].data<float>() + run.first,
                      output.data<std::uint8_t>() + run.first, run.count);
      });
      return;
    }
    const IntegerRange range = range_of(output.type());
    transform(inputs, output, [&](double value, double scale, double zero_point) {
      const double steps = std::nearbyint(round_to(precision, value / scale)) + zero_point;
      // In this order, NaN gives the lowest value, as the vector code does.
      return std::min(std::max(static_cast<double>(range.lowest), steps), static_cast<double>(range.highest));
    });
  }

 private:
  DType precision_;
};

class DequantizeLinear final : public LinearQuantization {
 public:
  explicit DequantizeLinear(OpReader& reader) : LinearQuantization(reader) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_quantized(inputs[kValues], "the input");
    require_floating(inputs[kScale], "the scale");
    if (type_at(inputs, kZeroPoint) != DType::Undefined)
      require_type(inputs[kZeroPoint], inputs[kValues], "the zero point");
    const DType type = output_type_or(inputs[kScale]);
    require_floating(type, "the output");
    return {type};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor& values = inputs[kValues];
    Tensor& output = outputs[0];
    if (is_8bit(values.type()) && output.type() == DType::Float32 &&
        inputs[kScale].type() == DType::Float32 && has_uniform_runs(inputs)) {
      for_each_run(inputs, output.size(), [&](const Run& run) {
        dequantize_8bit(quantization_of(inputs, values.type(), run), values.data<std::uint8_t>() + run.first,
                        output.data<float>() + run.first, run.count);
      });
      return;
    }
    transform(inputs, output,
              [](double value, double scale, double zero_point) { return (value - zero_point) * scale; });
  }
};

const OpRegistration kRegistration = {
    {"QuantizeLinear", 2, 3, construct<QuantizeLinear>},
    {"DequantizeLinear", 2, 3, construct<DequantizeLinear>},
};

}  // namespace
}  // namespace blocq
