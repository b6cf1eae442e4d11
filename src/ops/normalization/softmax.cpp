// Softmax, LogSoftmax and Hardmax.

#include <array>
#include <cmath>

#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"
#include "simd/elementwise.h"
#include "simd/rows.h"

namespace blocq {
namespace {

using simd::Binary;
using simd::Unary;

enum class Kind : std::uint8_t { Softmax, LogSoftmax, Hardmax };

constexpr std::int64_t kColumns = 512;

template <class T>
void normalize_line(Kind kind, const T* input, T* output, std::int64_t count, std::int64_t stride) {
  const std::int64_t end = count * stride;
  std::int64_t largest = 0;
  for (std::int64_t i = 0; i < end; i += stride) largest = input[i] > input[largest] ? i : largest;
  if (kind == Kind::Hardmax) {
    for (std::int64_t i = 0; i < end; i += stride) output[i] = i == largest ? 1 : 0;
    return;
  }
  T sum = 0;
  for (std::int64_t i = 0; i < end; i += stride) sum += output[i] = std::exp(input[i] - input[largest]);
  const T log_sum = std::log(sum);
  for (std::int64_t i = 0; i < end; i += stride) {
    output[i] = kind == Kind::Softmax ? output[i] / sum : input[i] - input[largest] - log_sum;
  }
}

void log_softmax_row(const float* input, float* output, std::int64_t count) {
  const float largest = simd::min_max(input, count).max;
  simd::binary(Binary::Sub, input, 1, &largest, 0, output, count);
  simd::unary(Unary::Exp, output, output, count);
  const float log_sum = std::log(simd::sum(output, count));
  simd::binary(Binary::Sub, input, 1, &largest, 0, output, count);
  simd::binary(Binary::Sub, output, 1, &log_sum, 0, output, count);
}

/// Along an axis that is not the last, vectors run across up to kColumns lines at once.
void normalize_columns(Kind kind, const float* input, float* output, const AxisView& view,
                       std::int64_t columns) {
  const std::int64_t end = view.size * view.inner;
  std::array<float, kColumns> largest;
  std::array<float, kColumns> sums{};
  const auto apply = [&](Binary function, const float* a, const float* b, float* result) {
    simd::binary(function, a, 1, b, 1, result, columns);
  };
  std::copy_n(input, columns, largest.data());
  for (std::int64_t i = 0; i < end; i += view.inner)
    apply(Binary::Max, input + i, largest.data(), largest.data());
  for (std::int64_t i = 0; i < end; i += view.inner) {
    apply(Binary::Sub, input + i, largest.data(), output + i);
    simd::unary(Unary::Exp, output + i, output + i, columns);
    apply(Binary::Add, output + i, sums.data(), sums.data());
  }
  if (kind == Kind::Softmax) {
    for (std::int64_t i = 0; i < end; i += view.inner)
      apply(Binary::Div, output + i, sums.data(), output + i);
    return;
  }
  simd::unary(Unary::Log, sums.data(), sums.data(), columns);
  for (std::int64_t i = 0; i < end; i += view.inner) {
    apply(Binary::Sub, input + i, largest.data(), output + i);
    apply(Binary::Sub, output + i, sums.data(), output + i);
  }
}

class Softmax final : public FloatOp<Softmax> {
 public:
  Softmax(OpReader& reader, Kind kind)
      : kind_(kind), flattens_(reader.opset() < 13), axis_(reader.integer("axis", flattens_ ? 1 : -1)) {}

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    normalize_axis(axis_, inputs[0].rank());
    return {inputs[0].shape()};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    AxisView view = view_around(inputs[0].shape(), axis_);
    if (flattens_) view = {view.outer, view.size * view.inner, 1};
    const std::int64_t blocks = divide_up(view.inner, kColumns);
    parallel_for(view.outer * blocks, grain_for(2 * view.size * std::min(view.inner, kColumns)),
                 [&](std::int64_t begin, std::int64_t end) {
                   if constexpr (std::is_same_v<T, float>) {
                     if (kind_ == Kind::Softmax && view.inner == 1) {
                       const std::int64_t first = begin * view.size;
                       return simd::softmax({inputs[0].data<T>() + first, outputs[0].data<T>() + first,
                                             end - begin, view.size});
                     }
                   }
                   for (std::int64_t task = begin; task < end; ++task) {
                     const std::int64_t column = task % blocks * kColumns;
                     const std::int64_t first = task / blocks * view.size * view.inner + column;
                     normalize(inputs[0].data<T>() + first, outputs[0].data<T>() + first, view,
                               std::min(kColumns, view.inner - column));
                   }
                 });
  }

  Traits traits() const override {
    return {.in_regions = kind_ == Kind::Softmax ? InRegions::AsItIs : InRegions::Never, .keeps_rank = true};
  }

 private:
  template <class T>
  void normalize(const T* input, T* output, const AxisView& view, std::int64_t columns) const {
    if constexpr (std::is_same_v<T, float>) {
      if (kind_ == Kind::LogSoftmax && view.inner == 1) return log_softmax_row(input, output, view.size);
      if (kind_ != Kind::Hardmax) return normalize_columns(kind_, input, output, view, columns);
    }
    for (std::int64_t i = 0; i < columns; ++i)
      normalize_line(kind_, input + i, output + i, view.size, view.inner);
  }

  Kind kind_;
  /// Before opset 13, the axis and all after it count as one.
  bool flattens_;
  std::int64_t axis_;
};

template <Kind kKind>
std::unique_ptr<Op> make(OpReader& reader) {
  return std::make_unique<Softmax>(reader, kKind);
}

const OpRegistration kRegistration = {
    {"Softmax", 1, 1, make<Kind::Softmax>},
    {"LogSoftmax", 1, 1, make<Kind::LogSoftmax>},
    {"Hardmax", 1, 1, make<Kind::Hardmax>},
};

}  // namespace
}  // namespace blocq
