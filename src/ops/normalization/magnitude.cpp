// LpNormalization and LRN, which divide by the magnitude of nearby values and take out no mean.

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class LpNormalization final : public FloatOp<LpNormalization> {
 public:
  explicit LpNormalization(OpReader& reader) : axis_(reader.integer("axis", -1)), p_(reader.integer("p", 2)) {
    if (p_ != 1 && p_ != 2) fail("attribute 'p' is ", p_, ", but must be 1 or 2");
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    normalize_axis(axis_, inputs[0].rank());
    return {inputs[0].shape()};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const AxisView view = view_around(inputs[0].shape(), axis_);
    const std::int64_t span = view.size * view.inner;
    parallel_for(view.outer * view.inner, grain_for(view.size), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t line = begin; line < end; ++line) {
        const std::int64_t first = view.line_start(line);
        const T* input = inputs[0].data<T>() + first;
        double sum = 0;
        for (std::int64_t i = 0; i < span; i += view.inner)
          sum += p_ == 1 ? std::abs(input[i]) : double{input[i]} * input[i];
        const double norm = p_ == 1 ? sum : std::sqrt(sum);
        for (std::int64_t i = 0; i < span; i += view.inner)
          outputs[0].data<T>()[first + i] = static_cast<T>(norm == 0 ? 0 : input[i] / norm);
      }
    });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  std::int64_t axis_;
  std::int64_t p_;
};

class LocalResponseNormalization final : public FloatOp<LocalResponseNormalization> {
 public:
  explicit LocalResponseNormalization(OpReader& reader)
      : size_(reader.required<std::int64_t>("size")),
        alpha_(reader.number("alpha", 1e-4F)),
        beta_(reader.number("beta", 0.75F)),
        bias_(reader.number("bias", 1)) {
    if (size_ < 1) fail("attribute 'size' is ", size_, ", but must be positive");
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[0], 2);
    return {inputs[0].shape()};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const AxisView view = view_around(inputs[0].shape(), 1);
    const T factor = alpha_ / static_cast<T>(size_);
    parallel_for(view.outer * view.size, grain_for(8 * view.inner),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t plane = begin; plane < end; ++plane) {
                     const std::int64_t channel = plane % view.size;
                     const T* input = inputs[0].data<T>() + plane * view.inner;
                     T* output = outputs[0].data<T>() + plane * view.inner;
                     std::fill_n(output, view.inner, 0);
                     const std::int64_t last = std::min(size_ / 2, view.size - 1 - channel);
                     for (std::int64_t neighbour = -std::min((size_ - 1) / 2, channel); neighbour <= last;
                          ++neighbour) {
                       const T* values = input + neighbour * view.inner;
                       for (std::int64_t i = 0; i < view.inner; ++i) output[i] += values[i] * values[i];
                     }
                     for (std::int64_t i = 0; i < view.inner; ++i)
                       output[i] = input[i] / std::pow(bias_ + factor * output[i], T{beta_});
                   }
                 });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  std::int64_t size_;
  float alpha_;
  float beta_;
  float bias_;
};

const OpRegistration kRegistration = {
    {"LpNormalization", 1, 1, construct<LpNormalization>},
    {"LRN", 1, 1, construct<LocalResponseNormalization>},
};

}  // namespace
}  // namespace blocq
