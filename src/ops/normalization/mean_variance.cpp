// Batch, instance, group and layer normalization, which go by a mean and a variance.

#include <cmath>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/copy.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "simd/rows.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kInput, kScale, kBias, kMean, kVariance };

constexpr float kDefaultEpsilon = 1e-5F;

struct Statistics {
  double mean = 0;
  double variance = 0;
};

/// Of `view.outer` runs of `view.inner` values that start `view.size` runs apart.
template <class T>
Statistics statistics_of(const T* values, const AxisView& view) {
  const auto average = [&](auto term) {
    double sum = 0;
    for (std::int64_t run = 0; run < view.outer; ++run) {
      for (const T value : std::span(values + run * view.size * view.inner, view.inner)) sum += term(value);
    }
    return sum / static_cast<double>(view.outer * view.inner);
  };
  const double mean = average([](double value) { return value; });
  return {mean, average([&](double value) { return (value - mean) * (value - mean); })};
}

template <class T>
struct Moments {
  T mean;
  T inverse_deviation;
};

/// `scale` and `bias` may be null.
Moments<float> normalize_row(const float* input, const float* scale, const float* bias, float epsilon,
                             float* output, std::int64_t count) {
  const simd::Moments moments = simd::layer_norm(input, scale, bias, epsilon, output, count);
  return {moments.mean, moments.inverse_deviation};
}

Moments<double> normalize_row(const double* input, const double* scale, const double* bias, float epsilon,
                              double* output, std::int64_t count) {
  const Statistics statistics = statistics_of(input, {1, 1, count});
  const double inverse = 1 / std::sqrt(statistics.variance + epsilon);
  for (std::int64_t i = 0; i < count; ++i) {
    output[i] = (input[i] - statistics.mean) * inverse * (scale ? scale[i] : 1) + (bias ? bias[i] : 0);
  }
  return {statistics.mean, inverse};
}

template <class T>
void shift_and_scale(const T* input, T mean, T scale, T bias, T* output, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) output[i] = (input[i] - mean) * scale + bias;
}

void require_size(const Tensor& parameter, std::int64_t size, std::size_t index) {
  if (parameter.size() != size)
    fail("input ", index, " must have ", size, " elements, but its shape is ", parameter.shape());
}

class BatchNormalization final : public FloatOp<BatchNormalization> {
 public:
  explicit BatchNormalization(OpReader& reader)
      : epsilon_(reader.number("epsilon", kDefaultEpsilon)),
        momentum_(reader.number("momentum", 0.9F)),
        spatial_(reader.flag("spatial", true)),
        training_(reader.flag("training_mode", false)) {
    if (!training_ && reader.output_count() > 1)
      fail("its outputs for training need attribute 'training_mode'");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    return {FloatOp::result_types(inputs)[0], inputs[kMean], inputs[kVariance]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[kInput], 1);
    for (const Input index : {kScale, kBias, kMean, kVariance})
      require_size(inputs[index], view_of(inputs[kInput]).size, index);
    std::vector<Shape> shapes = {inputs[kInput].shape(), inputs[kMean].shape(), inputs[kVariance].shape()};
    shapes.resize(spec().output_count);
    return shapes;
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const AxisView view = view_of(inputs[kInput]);
    std::vector<T> means(view.size);
    std::vector<T> factors(view.size);
    for (std::int64_t channel = 0; channel < view.size; ++channel) {
      const Statistics statistics = channel_statistics<T>(inputs, outputs, channel);
      means[channel] = static_cast<T>(statistics.mean);
      factors[channel] =
          static_cast<T>(inputs[kScale].data<T>()[channel] / std::sqrt(statistics.variance + epsilon_));
    }
    parallel_for(view.outer * view.size, grain_for(view.inner), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t plane = begin; plane < end; ++plane) {
        const std::int64_t channel = plane % view.size;
        shift_and_scale(inputs[kInput].data<T>() + plane * view.inner, means[channel], factors[channel],
                        inputs[kBias].data<T>()[channel], outputs[0].data<T>() + plane * view.inner,
                        view.inner);
      }
    });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  AxisView view_of(const Tensor& input) const {
    if (input.rank() == 1) return {input.size(), 1, 1};
    const AxisView view = view_around(input.shape(), 1);
    return spatial_ ? view : AxisView{view.outer, view.size * view.inner, 1};
  }

  /// In training mode these are the batch's own, and the running ones are written too.
  template <class T>
  Statistics channel_statistics(Inputs inputs, Outputs outputs, std::int64_t channel) const {
    const Statistics stored{inputs[kMean].data<T>()[channel], inputs[kVariance].data<T>()[channel]};
    if (!training_) return stored;
    const AxisView view = view_of(inputs[kInput]);
    const Statistics batch = statistics_of(inputs[kInput].data<T>() + channel * view.inner, view);
    const auto blend = [&](double old, double fresh) {
      return static_cast<T>(old * momentum_ + fresh * (1 - momentum_));
    };
    if (outputs.size() > 1) outputs[1].data<T>()[channel] = blend(stored.mean, batch.mean);
    if (outputs.size() > 2) outputs[2].data<T>()[channel] = blend(stored.variance, batch.variance);
    return batch;
  }

  float epsilon_;
  float momentum_;
  bool spatial_;
  bool training_;
};

/// InstanceNormalization is the case of one channel per group.
class GroupNormalization final : public FloatOp<GroupNormalization> {
 public:
  explicit GroupNormalization(OpReader& reader) : epsilon_(reader.number("epsilon", kDefaultEpsilon)) {
    if (reader.type() == "InstanceNormalization") return;
    groups_ = reader.required<std::int64_t>("num_groups");
    if (groups_ < 1) fail("attribute 'num_groups' is ", groups_, ", but must be positive");
    scales_groups_ = reader.opset() < 21;
    reader.ignore("stash_type");  // Statistics are never taken in less than float32.
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[kInput], 2);
    const std::int64_t channels = inputs[kInput].shape()[1];
    if (groups_ > 0 && channels % groups_ != 0)
      fail(channels, " channels cannot be split into ", groups_, " groups");
    for (const Input index : {kScale, kBias})
      require_size(inputs[index], scales_groups_ ? groups_ : channels, index);
    return {inputs[kInput].shape()};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const AxisView view = view_around(inputs[kInput].shape(), 1);
    const std::int64_t groups = groups_ > 0 ? groups_ : view.size;
    const std::int64_t length = view.size / groups * view.inner;
    const std::int64_t scales_per_group = inputs[kScale].size() / groups;
    const std::int64_t run = length / scales_per_group;
    parallel_for(view.outer * groups, grain_for(length), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) {
        T* output = outputs[0].data<T>() + group * length;
        normalize_row(inputs[kInput].data<T>() + group * length, nullptr, nullptr, epsilon_, output, length);
        for (std::int64_t i = 0; i < scales_per_group; ++i, output += run) {
          const std::int64_t index = group % groups * scales_per_group + i;
          shift_and_scale<T>(output, 0, inputs[kScale].data<T>()[index], inputs[kBias].data<T>()[index],
                             output, run);
        }
      }
    });
  }

  Traits traits() const override {
    return {.in_regions = groups_ == 0 ? InRegions::AsItIs : InRegions::Never, .keeps_rank = true};
  }

 private:
  float epsilon_;
  std::int64_t groups_ = 0;
  bool scales_groups_ = false;
};

/// As in ONNX Runtime, a `stash_type` of 0 means the default.
DType read_stash_type(OpReader& reader) {
  const std::int64_t number = reader.integer("stash_type", 0);
  return number == 0 ? DType::Float32 : dtype_attribute(number, "stash_type");
}

class LayerNormalization final : public FloatOp<LayerNormalization> {
 public:
  explicit LayerNormalization(OpReader& reader)
      : axis_(reader.integer("axis", -1)),
        epsilon_(reader.number("epsilon", kDefaultEpsilon)),
        stash_type_(read_stash_type(reader)) {
    require_floating(stash_type_, "attribute 'stash_type'");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    return {FloatOp::result_types(inputs)[0], stash_type_, stash_type_};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& shape = inputs[kInput].shape();
    for (const Input index : {kScale, kBias}) {
      if (inputs.has(index) && !broadcasts_to(inputs[index].shape(), shape)) {
        fail("input ", +index, " of shape ", inputs[index].shape(), " does not broadcast to ", shape);
      }
    }
    Shape reduced = shape;
    std::fill(reduced.begin() + normalize_axis(axis_, std::ssize(shape)), reduced.end(), 1);
    std::vector<Shape> shapes(spec().output_count, reduced);
    shapes[0] = shape;
    return shapes;
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Tensor& input = inputs[kInput];
    const AxisView view = view_around(input.shape(), axis_);
    const std::int64_t length = view.size * view.inner;
    const Rows scales = rows_of(inputs[kScale], input, length);
    const Rows biases = rows_of(inputs[kBias], input, length);
    parallel_for(view.outer, grain_for(length), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const Moments<T> moments =
            normalize_row(input.data<T>() + row * length, scales.at<T>(row), biases.at<T>(row), epsilon_,
                          outputs[0].data<T>() + row * length, length);
        if (outputs.size() > 1) outputs[1].data<T>()[row] = moments.mean;
        if (outputs.size() > 2) outputs[2].data<T>()[row] = moments.inverse_deviation;
      }
    });
  }

  Traits traits() const override { return {.in_regions = InRegions::AsItIs, .keeps_rank = true}; }

 private:
  /// A scale or bias with a value for each element of each row.
  struct Rows {
    const void* values = nullptr;
    std::int64_t stride = 0;
    Tensor storage;

    template <class T>
    const T* at(std::int64_t row) const {
      return static_cast<const T*>(values) + row * stride;
    }
  };

  Rows rows_of(const Tensor& parameter, const Tensor& input, std::int64_t length) const {
    if (!parameter.defined()) return {};
    const std::int64_t outer_axes = parameter.rank() - (input.rank() - normalize_axis(axis_, input.rank()));
    if (parameter.size() == length &&
        size_between(parameter.shape(), 0, std::max<std::int64_t>(outer_axes, 0)) == 1) {
      return {parameter.data()};
    }
    Tensor whole(input.type(), input.shape());
    if (whole.size() > 0) broadcast_into(parameter, whole);
    return {whole.data(), length, whole};
  }

  std::int64_t axis_;
  float epsilon_;
  DType stash_type_;
};

const OpRegistration kRegistration = {
    {"BatchNormalization", 5, 5, construct<BatchNormalization>, 3},
    {"InstanceNormalization", 3, 3, construct<GroupNormalization>},
    {"GroupNormalization", 3, 3, construct<GroupNormalization>},
    {"LayerNormalization", 2, 3, construct<LayerNormalization>, 3},
};

}  // namespace
}  // namespace blocq
