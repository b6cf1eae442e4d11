// RandomNormal, RandomUniform, their Like forms, Bernoulli and Multinomial. ONNX does not specify the
// generator. With std::minstd_rand0 and the standard library's distributions, a seed gives the numbers of
// ONNX Runtime on Linux.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "ops/random/generator.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/numbers.h"

namespace blocq {
namespace {

using Engine = std::minstd_rand0;

std::optional<std::uint32_t> read_seed(OpReader& reader) {
  const auto* seed = reader.find<float>("seed");
  if (!seed) return std::nullopt;
  return static_cast<std::uint32_t>(saturate<std::int64_t>(*seed));
}

std::optional<DType> read_type(OpReader& reader) {
  const auto* number = reader.find<std::int64_t>("dtype");
  return number ? std::optional(dtype_attribute(*number, "dtype")) : std::nullopt;
}

/// A standard distribution, scaled and shifted. The shape is an attribute, or in the Like forms the input's.
class Noise final : public DrawsFrom<Engine> {
 public:
  explicit Noise(OpReader& reader)
      : DrawsFrom(read_seed(reader)),
        normal_(reader.type().starts_with("RandomNormal")),
        offset_(reader.number(normal_ ? "mean" : "low", 0)),
        extent_(reader.number(normal_ ? "scale" : "high", 1)),
        type_(read_type(reader)) {
    if (reader.type().ends_with("Like")) return;
    shape_ = reader.required<Ints>("shape");
    element_count(*shape_);
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    const DType type = type_.value_or(shape_ ? DType::Float32 : inputs[0]);
    require_floating(type, "the result");
    return {type};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {shape_ ? *shape_ : inputs[0].shape()};
  }

  void run(Inputs /*inputs*/, Outputs outputs) const override {
    const DType type = computing_type(outputs[0].type());
    run_in_float(type, std::span<const Tensor>(), outputs, [&](Inputs /*none*/, Outputs wide) {
      type == DType::Float64 ? fill_as<double>(wide[0]) : fill_as<float>(wide[0]);
    });
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return shape_ ? ShapeFacts::of_rank(std::ssize(*shape_)) : inputs[0].rank_only();
  }

 private:
  template <class T>
  void fill_as(Tensor& output) const {
    const auto fill_from = [&](auto standard, T scale) {
      draw([&](Engine& engine) {
        std::generate_n(output.data<T>(), output.size(), [&] { return standard(engine) * scale + offset_; });
      });
    };
    if (normal_) return fill_from(std::normal_distribution<T>(), extent_);
    fill_from(std::uniform_real_distribution<T>(), T{extent_} - offset_);
  }

  bool normal_;
  /// The mean and the standard deviation, or the two ends of the interval.
  float offset_;
  float extent_;
  std::optional<DType> type_;
  std::optional<Shape> shape_;
};

/// The input is the probability of a 1, as the specification says. ONNX's function body, which ONNX Runtime
/// runs, treats it as the probability of a 0.
class Bernoulli final : public DrawsFrom<Engine> {
 public:
  explicit Bernoulli(OpReader& reader) : DrawsFrom(read_seed(reader)), type_(read_type(reader)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    return {type_.value_or(inputs[0])};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor chances = cast(inputs[0], DType::Float64);
    Tensor hits(DType::Bool, chances.shape());
    draw([&](Engine& engine) {
      std::uniform_real_distribution<double> unit;
      for (std::int64_t i = 0; i < hits.size(); ++i)
        hits.data<bool>()[i] = unit(engine) < chances.data<double>()[i];
    });
    cast_into(hits, outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[0].rank_only();
  }

 private:
  std::optional<DType> type_;
};

class Multinomial final : public DrawsFrom<Engine> {
 public:
  explicit Multinomial(OpReader& reader)
      : DrawsFrom(read_seed(reader)),
        samples_(reader.integer("sample_size", 1)),
        type_(read_type(reader).value_or(DType::Int32)) {
    if (samples_ < 1) fail("attribute 'sample_size' is ", samples_, ", but must be positive");
    if (type_ != DType::Int32 && type_ != DType::Int64)
      fail("attribute 'dtype' is ", type_, ", but must be int32 or int64");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    return {type_};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 2);
    if (inputs[0].shape()[1] == 0) fail("the input has no classes to draw from");
    return {Shape{inputs[0].shape()[0], samples_}};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const std::int64_t classes = inputs[0].shape()[1];
    Tensor sums(DType::Float64, inputs[0].shape());
    cast_into(inputs[0], sums);
    Tensor drawn(DType::Int64, outputs[0].shape());
    draw([&](Engine& engine) {
      std::uniform_real_distribution<double> unit;
      for (std::int64_t row = 0; row < sums.shape()[0]; ++row) {
        const std::span bounds(sums.data<double>() + row * classes, classes);
        accumulate_weights(bounds);
        if (bounds.back() == 0) fail("row ", row, " of the input has no finite log-probability");
        std::generate_n(drawn.data<std::int64_t>() + row * samples_, samples_, [&] {
          return std::ranges::upper_bound(bounds, unit(engine) * bounds.back()) - bounds.begin();
        });
      }
    });
    cast_into(drawn, outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(2);
  }

 private:
  /// Turns log-probabilities into running sums of weights. One that is not finite weighs nothing.
  static void accumulate_weights(std::span<double> row) {
    double largest = std::numeric_limits<double>::lowest();
    for (const double value : row) largest = std::isfinite(value) ? std::max(largest, value) : largest;
    double sum = 0;
    for (double& value : row) value = sum += std::isfinite(value) ? std::exp(value - largest) : 0;
  }

  std::int64_t samples_;
  DType type_;
};

const OpRegistration kRegistration = {
    {"RandomNormal", 0, 0, construct<Noise>},  {"RandomNormalLike", 1, 1, construct<Noise>},
    {"RandomUniform", 0, 0, construct<Noise>}, {"RandomUniformLike", 1, 1, construct<Noise>},
    {"Bernoulli", 1, 1, construct<Bernoulli>}, {"Multinomial", 1, 1, construct<Multinomial>},
};

}  // namespace
}  // namespace blocq
