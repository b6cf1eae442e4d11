#include "ops/support/cast.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ops/support/numbers.h"
#include "ops/support/walk.h"
#include "simd/convert.h"

// A conversion widens to float64, int64 or uint64, which loses nothing, and then narrows. That takes a few
// dozen loops instead of one per pair of types.
namespace blocq {
namespace {

constexpr std::int64_t kChunk = 256;

template <class Wide, class T>
void widen_from(const void* input, Wide* output, std::int64_t count) {
  const auto* values = static_cast<const T*>(input);
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_class_v<T>) {
      output[i] = static_cast<float>(values[i]);
    } else {
      output[i] = static_cast<Wide>(values[i]);  // NOLINT(bugprone-signed-char-misuse): a number, not text.
    }
  }
}

void widen(DType from, const void* input, double* output, std::int64_t count) {
  if (from == DType::Float32) return widen_from<double, float>(input, output, count);
  if (from == DType::Float16) return widen_from<double, Float16>(input, output, count);
  if (from == DType::BFloat16) return widen_from<double, BFloat16>(input, output, count);
  std::memcpy(output, input, count * sizeof(double));
}

void widen(DType from, const void* input, std::int64_t* output, std::int64_t count) {
  switch (from) {
    case DType::Bool:
      for (std::int64_t i = 0; i < count; ++i)
        output[i] = static_cast<const std::uint8_t*>(input)[i] != 0 ? 1 : 0;
      return;
    case DType::UInt4:
    case DType::UInt8:
      return widen_from<std::int64_t, std::uint8_t>(input, output, count);
    case DType::Int4:
    case DType::Int8:
      return widen_from<std::int64_t, std::int8_t>(input, output, count);
    case DType::UInt16:
      return widen_from<std::int64_t, std::uint16_t>(input, output, count);
    case DType::Int16:
      return widen_from<std::int64_t, std::int16_t>(input, output, count);
    case DType::UInt32:
      return widen_from<std::int64_t, std::uint32_t>(input, output, count);
    case DType::Int32:
      return widen_from<std::int64_t, std::int32_t>(input, output, count);
    default:
      std::memcpy(output, input, count * sizeof(std::int64_t));
  }
}

/// The nearest float32 whose last bit tells whether it is inexact, so that rounding it again to 16 bits
/// gives what rounding once would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest) || (std::bit_cast<std::uint32_t>(nearest) & 1) != 0)
    return nearest;
  return std::nextafter(nearest, value > nearest ? HUGE_VALF : -HUGE_VALF);
}

template <class T, class Wide>
T narrowed(Wide value) {
  if constexpr (std::is_class_v<T>) {
    return T::from(round_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_floating_point_v<Wide> && std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return saturate<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

template <class T, class Wide>
void narrow_to(const Wide* input, void* output, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<T*>(output)[i] = narrowed<T>(input[i]);
}

/// ONNX's reference keeps the low four bits, also of a float.
template <class Wide>
void narrow_to_4_bits(const Wide* input, int sign_bit, void* output, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = static_cast<int>(narrowed<std::int64_t>(input[i]) & 15);
    static_cast<std::int8_t*>(output)[i] = static_cast<std::int8_t>((bits ^ sign_bit) - sign_bit);
  }
}

template <class Wide>
void narrow(const Wide* input, DType to, void* output, std::int64_t count) {
  switch (to) {
    case DType::Float32:
      return narrow_to<float>(input, output, count);
    case DType::Float64:
      return narrow_to<double>(input, output, count);
    case DType::Float16:
      return narrow_to<Float16>(input, output, count);
    case DType::BFloat16:
      return narrow_to<BFloat16>(input, output, count);
    case DType::Bool:
      return narrow_to<bool>(input, output, count);
    case DType::UInt4:
      return narrow_to_4_bits(input, 0, output, count);
    case DType::Int4:
      return narrow_to_4_bits(input, 8, output, count);
    case DType::UInt8:
      return narrow_to<std::uint8_t>(input, output, count);
    case DType::Int8:
      return narrow_to<std::int8_t>(input, output, count);
    case DType::UInt16:
      return narrow_to<std::uint16_t>(input, output, count);
    case DType::Int16:
      return narrow_to<std::int16_t>(input, output, count);
    case DType::UInt32:
      return narrow_to<std::uint32_t>(input, output, count);
    case DType::Int32:
      return narrow_to<std::int32_t>(input, output, count);
    case DType::UInt64:
      return narrow_to<std::uint64_t>(input, output, count);
    case DType::Int64:
      return narrow_to<std::int64_t>(input, output, count);
    case DType::Undefined:
      fail("cannot convert to an undefined type");
  }
}

template <class Wide>
void convert_through(DType from, const void* input, DType to, void* output, std::int64_t count) {
  if (from == dtype_of<Wide>()) return narrow(static_cast<const Wide*>(input), to, output, count);
  if (to == dtype_of<Wide>()) return widen(from, input, static_cast<Wide*>(output), count);
  std::array<Wide, kChunk> wide;
  for (std::int64_t done = 0; done < count; done += kChunk) {
    const std::int64_t size = std::min(kChunk, count - done);
    widen(from, static_cast<const std::byte*>(input) + done * element_size(from), wide.data(), size);
    narrow(wide.data(), to, static_cast<std::byte*>(output) + done * element_size(to), size);
  }
}

}  // namespace

void convert(DType from, const void* input, DType to, void* output, std::int64_t count) {
  if (count <= 0) return;
  if (from == to) {
    std::memcpy(output, input, count * element_size(from));
    return;
  }
  if (simd::try_convert(from, input, to, output, count)) return;
  if (is_floating(from)) return convert_through<double>(from, input, to, output, count);
  if (from == DType::UInt64 && is_floating(to)) {
    return narrow(static_cast<const std::uint64_t*>(input), to, output, count);
  }
  convert_through<std::int64_t>(from, input, to, output, count);
}

Tensor cast(const Tensor& tensor, DType type) {
  if (!tensor.defined() || tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  cast_into(tensor, result);
  return result;
}

void cast_into(const Tensor& input, Tensor& output) {
  parallel_for(input.size(), kElementGrain, [&](std::int64_t begin, std::int64_t end) {
    convert(input.type(), input.data<std::byte>() + begin * element_size(input.type()), output.type(),
            output.data<std::byte>() + begin * element_size(output.type()), end - begin);
  });
}

void run_in_float(DType type, Inputs inputs, Outputs outputs, FunctionRef<void(Inputs, Outputs)> kernel) {
  const auto differs = [&](const Tensor& tensor) {
    return is_floating(tensor.type()) && tensor.type() != type;
  };
  if (std::none_of(inputs.begin(), inputs.end(), differs) && std::ranges::none_of(outputs, differs)) {
    return kernel(inputs, outputs);
  }
  std::vector<Tensor> operands;
  for (const Tensor& input : inputs) operands.push_back(differs(input) ? cast(input, type) : input);
  std::vector<Tensor> results;
  for (const Tensor& output : outputs)
    results.push_back(differs(output) ? Tensor(type, output.shape()) : output);
  kernel(operands, results);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (differs(outputs[i])) cast_into(results[i], outputs[i]);
  }
}

}  // namespace blocq
