#include "ops/recurrent/portable.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "ops/quantize/arithmetic.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "simd/gemm.h"

namespace blocq {
namespace {

constexpr std::int64_t kMacsPerThread = 1 << 16;

template <class T>
struct Product {
  const GateWeights& weights;
  std::int64_t direction;
  /// [count][depth].
  const T* rows;
  std::int64_t count;
  T* sums;
  std::int64_t sums_stride;
};

template <class T>
void multiply_floats(const Product<T>& product, Range columns) {
  const auto& [weights, direction, rows, count, sums, sums_stride] = product;
  const std::int64_t depth = weights.depth();
  const std::int64_t column_stride = weights.depth_first ? 1 : depth;
  const std::int64_t depth_stride = weights.depth_first ? weights.width() : 1;
  const T* matrix = weights.values.template data<T>() + direction * depth * weights.width();
  if constexpr (std::is_same_v<T, float>) {
    simd::gemm({count, columns.size(), depth, rows, depth, matrix + columns.begin * column_stride,
                weights.depth_first ? depth_stride : column_stride, !weights.depth_first,
                sums + columns.begin, sums_stride});
  } else {
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        T sum = 0;
        for (std::int64_t i = 0; i < depth; ++i)
          sum += rows[row * depth + i] * matrix[column * column_stride + i * depth_stride];
        sums[row * sums_stride + column] = sum;
      }
    }
  }
}

template <class Byte>
void multiply_bytes(const Product<float>& product, const std::uint8_t* codes,
                    const Quantization& quantization, Range columns) {
  const GateWeights& weights = product.weights;
  const std::int64_t depth = weights.depth();
  const std::int64_t first = product.direction * weights.width() + columns.begin;
  const Byte* zero_points = weights.zero_points.data<Byte>() + first;
  const float* scales = weights.scales.data<float>() + first;
  std::vector<std::int64_t> sums(columns.size());
  for (std::int64_t row = 0; row < product.count; ++row) {
    std::ranges::fill(sums, 0);
    for (std::int64_t i = 0; i < depth; ++i) {
      const std::int64_t data = codes[row * depth + i] - quantization.zero_point;
      const Byte* line =
          weights.values.data<Byte>() + (product.direction * depth + i) * weights.width() + columns.begin;
      for (std::int64_t j = 0; j < columns.size(); ++j) sums[j] += data * (line[j] - zero_points[j]);
    }
    float* results = product.sums + row * product.sums_stride + columns.begin;
    for (std::int64_t j = 0; j < columns.size(); ++j)
      results[j] = static_cast<float>(sums[j]) * (quantization.scale * scales[j]);
  }
}

template <class T>
void multiply(const Product<T>& product, Range columns) {
  const std::int64_t elements = product.count * product.weights.depth();
  const auto share_out = [&](FunctionRef<void(Range)> body) {
    parallel_for(
        columns.size(), divide_up(kMacsPerThread, std::max<std::int64_t>(elements, 1)),
        [&](std::int64_t begin, std::int64_t end) { body({columns.begin + begin, columns.begin + end}); });
  };
  const DType type = product.weights.values.type();
  if (!is_8bit(type)) return share_out([&](Range part) { multiply_floats(product, part); });
  if constexpr (std::is_same_v<T, float>) {
    std::vector<std::uint8_t> codes(elements);
    const Quantization quantization = quantize_dynamically(product.rows, codes.data(), elements);
    const auto kernel = type == DType::Int8 ? multiply_bytes<std::int8_t> : multiply_bytes<std::uint8_t>;
    share_out([&](Range part) { kernel(product, codes.data(), quantization, part); });
  }
}

/// Calls `visit` with a zero of the type.
template <class Visit>
void visit_float(DType type, const Visit& visit) {
  type == DType::Float64 ? visit(0.0) : visit(0.0F);
}

template <class T>
T* elements_or_null(Tensor tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

}  // namespace

GateBiases split_biases(const RecurrentParams& params, std::int64_t size, DType type, const Tensor& biases) {
  const std::int64_t width = params.gates() * size;
  GateBiases split{Tensor::zeros(type, {params.directions() * width}),
                   params.linear_before_reset ? Tensor::zeros(type, {params.directions(), size}) : Tensor()};
  if (!biases.defined()) return split;
  const std::int64_t unscaled = params.linear_before_reset ? 2 * size : width;
  visit_float(type, [&]<class T>(T) {
    for (std::int64_t direction = 0; direction < params.directions(); ++direction) {
      const T* own = biases.data<T>() + direction * 2 * width;
      for (std::int64_t i = 0; i < width; ++i)
        split.projection.data<T>()[direction * width + i] = own[i] + (i < unscaled ? own[width + i] : 0);
      if (unscaled < width)
        std::copy_n(own + width + unscaled, size, split.reset.data<T>() + direction * size);
    }
  });
  return split;
}

Tensor project(const Tensor& sequence, const GateWeights& weights, const Tensor& bias) {
  const Shape& shape = sequence.shape();
  const std::int64_t stride = bias.size();
  Tensor projected(sequence.type(), {shape[0], shape[1], stride});
  if (projected.size() == 0) return projected;
  visit_float(sequence.type(), [&]<class T>(T) {
    T* sums = projected.data<T>();
    for (std::int64_t direction = 0; direction < weights.values.shape()[0]; ++direction) {
      multiply<T>({weights, direction, sequence.data<T>(), shape[0] * shape[1],
                   sums + direction * weights.width(), stride},
                  {0, weights.width()});
    }
    for (T* row = sums; row != sums + projected.size(); row += stride)
      std::transform(row, row + stride, bias.data<T>(), row, std::plus());
  });
  return projected;
}

void sweep_plainly(const RecurrentParams& params, const Tensor& projected, GateWeights hidden,
                   const Tensor& reset_bias, Inputs inputs, Outputs outputs) {
  const RecurrentSizes sizes(params, projected.shape(), hidden.depth());
  // Transpose the weights once, or gemm would at every step. For a short sequence the copy does not pay.
  constexpr std::int64_t kStepsWorthACopy = 4;
  if (!hidden.depth_first && projected.type() == DType::Float32 && sizes.steps >= kStepsWorthACopy)
    hidden = {transposed(hidden.values, Ints{0, 2, 1}), true};
  const Tensor lengths = cast(inputs[kLengths], DType::Int64);
  Tensor states(projected.type(), {2, sizes.batch, sizes.size});
  Tensor sums(projected.type(), {sizes.batch, sizes.width});
  visit_float(projected.type(), [&]<class T>(T) {
    SweepTensors<T> tensors{projected.data<T>(),
                            elements_or_null<std::int64_t>(lengths),
                            elements_or_null<T>(reset_bias),
                            elements_or_null<T>(inputs[kInitialHidden]),
                            elements_or_null<T>(inputs[kInitialCell]),
                            elements_or_null<T>(inputs[kPeepholes])};
    for (std::size_t i = 0; i < outputs.size(); ++i) tensors.outputs.at(i) = outputs[i].data<T>();
    for (std::int64_t direction = 0; direction < params.directions(); ++direction) {
      sweep<T>(params, sizes, direction, tensors, {states.data<T>(), sums.data<T>(), sizes.width},
               [&](const T* rows, Range columns) {
                 multiply<T>({hidden, direction, rows, sizes.batch, sums.data<T>(), sizes.width}, columns);
               });
    }
  });
}

}  // namespace blocq
