// DFT, STFT and MelWeightMatrix. A signal's last axis holds the real part and, if present, the imaginary one.
#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ops/signal/fourier.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/numbers.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

using Samples = std::vector<Complex>;

/// Samples of a float64 signal that are `step` samples apart.
struct Line {
  std::int64_t start;
  std::int64_t step;
  std::int64_t count;
};

/// Cuts the line, or pads it with zeros, to the size of `samples`.
void read_samples(const Tensor& signal, Line line, Samples& samples) {
  const std::int64_t parts = signal.shape().back();
  std::ranges::fill(samples, 0);
  for (std::int64_t i = 0; i < std::min(line.count, std::ssize(samples)); ++i) {
    const double* sample = signal.data<double>() + (line.start + i * line.step) * parts;
    samples[i] = {sample[0], parts == 2 ? sample[1] : 0};
  }
}

void write_samples(const Samples& samples, Line line, Tensor& signal) {
  const std::int64_t parts = signal.shape().back();
  for (std::int64_t i = 0; i < line.count; ++i) {
    double* sample = signal.data<double>() + (line.start + i * line.step) * parts;
    sample[0] = samples[i].real();
    if (parts == 2) sample[1] = samples[i].imag();
  }
}

void for_each_transform(std::int64_t count, std::int64_t length,
                        FunctionRef<void(std::int64_t, const Fourier&, Samples&)> body) {
  const Fourier fourier(length);
  parallel_for(count, divide_up<std::int64_t>(1024, length), [&](std::int64_t begin, std::int64_t end) {
    Samples samples(length);
    for (std::int64_t i = begin; i < end; ++i) body(i, fourier, samples);
  });
}

void require_signal(const Tensor& signal) {
  require_min_rank(signal, 2, "the signal");
  const std::int64_t parts = signal.shape().back();
  if (parts != 1 && parts != 2)
    fail("the signal's last axis must have size 1 or 2, but its shape is ", signal.shape());
}

std::int64_t positive(std::int64_t value, std::string_view what) {
  if (value < 1) fail(what, " must be positive, not ", value);
  return value;
}

class Dft final : public Op {
 public:
  explicit Dft(OpReader& reader)
      : axis_(reader.opset() < 20 ? reader.integer("axis", 1) : -2),
        inverse_(reader.flag("inverse", false)),
        one_sided_(reader.flag("onesided", false)) {}

  bool shapes_depend_on(std::size_t input) const override { return input > 0; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0], "the signal");
    require_indices(type_at(inputs, 1), "dft_length");
    require_indices(type_at(inputs, 2), "the axis");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_signal(inputs[0]);
    Shape shape = inputs[0].shape();
    shape[axis_of(inputs)] = one_sided_ && !inverse_ ? length_of(inputs) / 2 + 1 : length_of(inputs);
    shape.back() = one_sided_ && inverse_ ? 1 : 2;
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(DType::Float64, inputs, outputs,
                 [this](Inputs wide, Outputs results) { transform(wide, results[0]); });
  }

 private:
  std::int64_t axis_of(Inputs inputs) const {
    const std::int64_t axis = normalize_axis(inputs.has(2) ? integer_at(inputs[2]) : axis_, inputs[0].rank());
    if (axis == inputs[0].rank() - 1)
      fail("the last axis holds the parts of a sample and cannot be transformed");
    return axis;
  }

  std::int64_t length_of(Inputs inputs) const {
    const std::int64_t size = inputs[0].shape()[axis_of(inputs)];
    const std::int64_t natural = one_sided_ && inverse_ ? 2 * (size - 1) : size;
    return positive(inputs.has(1) ? integer_at(inputs[1]) : natural, "the transform's length");
  }

  void transform(Inputs inputs, Tensor& output) const {
    const auto lines_of = [&](const Tensor& signal) {
      return view_around(Shape(signal.shape().begin(), signal.shape().end() - 1), axis_of(inputs));
    };
    const AxisView from = lines_of(inputs[0]);
    const AxisView to = lines_of(output);
    const std::int64_t length = length_of(inputs);
    for_each_transform(to.outer * to.inner, length,
                       [&](std::int64_t line, const Fourier& fourier, Samples& samples) {
                         read_samples(inputs[0], {from.line_start(line), from.inner, from.size}, samples);
                         if (inverse_ && one_sided_) {
                           for (std::int64_t i = length / 2 + 1; i < length; ++i)
                             samples[i] = std::conj(samples[length - i]);
                         }
                         inverse_ ? fourier.inverse(samples) : fourier.forward(samples);
                         write_samples(samples, {to.line_start(line), to.inner, to.size}, output);
                       });
  }

  std::int64_t axis_;
  bool inverse_;
  bool one_sided_;
};

class Stft final : public Op {
 public:
  explicit Stft(OpReader& reader) : one_sided_(reader.flag("onesided", true)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 1 || input == 3; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0], "the signal");
    require_integer(inputs[1], "frame_step");
    if (type_at(inputs, 2) != DType::Undefined) require_type(inputs[2], inputs[0], "the window");
    require_indices(type_at(inputs, 3), "frame_length");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    // PyTorch exports a real signal without its last axis.
    if (inputs[0].rank() != 2) {
      require_rank(inputs[0], 3, "the signal");
      require_signal(inputs[0]);
    }
    const Shape& shape = inputs[0].shape();
    const std::int64_t length = frame_length(inputs);
    if (inputs.has(2) && inputs[2].size() != length)
      fail("the window must have ", length, " elements, not ", inputs[2].size());
    if (length > shape[1]) fail("a frame of ", length, " samples is longer than the signal of shape ", shape);
    const std::int64_t frames = (shape[1] - length) / positive(integer_at(inputs[1]), "frame_step") + 1;
    return {Shape{shape[0], frames, one_sided_ ? length / 2 + 1 : length, 2}};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(DType::Float64, inputs, outputs,
                 [](Inputs wide, Outputs results) { transform(wide, results[0]); });
  }

 private:
  static std::int64_t frame_length(Inputs inputs) {
    const std::int64_t natural = inputs.has(2) ? inputs[2].size() : inputs[0].shape()[1];
    return positive(inputs.has(3) ? integer_at(inputs[3]) : natural, "frame_length");
  }

  static void transform(Inputs inputs, Tensor& output) {
    const Shape& shape = inputs[0].shape();
    const Tensor signal = shape.size() == 2 ? inputs[0].reshaped({shape[0], shape[1], 1}) : inputs[0];
    const std::int64_t length = frame_length(inputs);
    const std::int64_t hop = integer_at(inputs[1]);
    const std::int64_t frames = output.shape()[1];
    const std::int64_t bins = output.shape()[2];
    for_each_transform(
        shape[0] * frames, length, [&](std::int64_t frame, const Fourier& fourier, Samples& samples) {
          read_samples(signal, {frame / frames * shape[1] + frame % frames * hop, 1, length}, samples);
          for (std::int64_t i = 0; i < inputs[2].size(); ++i) samples[i] *= inputs[2].data<double>()[i];
          fourier.forward(samples);
          write_samples(samples, {frame * bins, 1, bins}, output);
        });
  }

  bool one_sided_;
};

/// One triangle per column, with corners on whole frequency bins that are evenly spaced in mels.
class MelWeightMatrix final : public Op {
 public:
  explicit MelWeightMatrix(OpReader& reader)
      : type_(dtype_attribute(reader.integer("output_datatype", 1), "output_datatype")) {}

  bool shapes_depend_on(std::size_t input) const override { return input < 2; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    for (const DType type : inputs.first(3)) require_integer(type, "each of the first three inputs");
    return {type_};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    for (const Tensor& input : inputs) require_one_element(input, "each input");
    return {Shape{positive(integer_at(inputs[1]), "dft_length") / 2 + 1, integer_at(inputs[0])}};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor weights = Tensor::zeros(DType::Float64, outputs[0].shape());
    const std::int64_t columns = weights.shape()[1];
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto corner = [&](std::int64_t i) { return corner_bin(inputs, column + i, weights.shape()[0]); };
      const std::int64_t peak = corner(1);
      weights.data<double>()[peak * columns + column] = 1;
      for (const std::int64_t foot : {corner(0), corner(2)}) {
        for (std::int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
          weights.data<double>()[bin * columns + column] =
              static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
        }
      }
    }
    cast_into(weights, outputs[0]);
  }

 private:
  static std::int64_t corner_bin(Inputs inputs, std::int64_t corner, std::int64_t bins) {
    // The mel scale is linear in this logarithm.
    const double low = std::log1p(number_at(inputs[3]) / 700);
    const double high = std::log1p(number_at(inputs[4]) / 700);
    const double hertz =
        700 * std::expm1(low + (high - low) * static_cast<double>(corner) / (number_at(inputs[0]) + 2));
    const auto bin =
        saturate<std::int64_t>(std::floor((number_at(inputs[1]) + 1) * hertz / number_at(inputs[2])));
    if (bin < 0 || bin >= bins) fail("the edges must lie between 0 and half the sample rate");
    return bin;
  }

  DType type_;
};

const OpRegistration kRegistration = {
    {"DFT", 1, 3, construct<Dft>},
    {"STFT", 2, 4, construct<Stft>},
    {"MelWeightMatrix", 5, 5, construct<MelWeightMatrix>},
};

}  // namespace
}  // namespace blocq
