#include "base/dtype.h"

#include <hwy/base.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/text.h"

namespace blocq {
namespace {

struct TypeFacts {
  DType type;
  std::string_view name;
  std::size_t size;
};

constexpr std::array<TypeFacts, 15> kTypes = {{
    {DType::Float32, "float32", 4},
    {DType::UInt8, "uint8", 1},
    {DType::Int8, "int8", 1},
    {DType::Int64, "int64", 8},
    {DType::Int32, "int32", 4},
    {DType::UInt16, "uint16", 2},
    {DType::Int16, "int16", 2},
    {DType::Bool, "bool", 1},
    {DType::Float16, "float16", 2},
    {DType::Float64, "float64", 8},
    {DType::UInt32, "uint32", 4},
    {DType::UInt64, "uint64", 8},
    {DType::BFloat16, "bfloat16", 2},
    {DType::UInt4, "uint4", 1},
    {DType::Int4, "int4", 1},
}};

constexpr TypeFacts kUndefined = {DType::Undefined, "undefined", 0};

/// Indexed by the DType's value, because Tensor::byte_size() looks a type up on every call.
constexpr auto kByNumber = [] {
  std::array<const TypeFacts*, 256> all{};
  all.fill(&kUndefined);
  for (const TypeFacts& facts : kTypes) all[static_cast<std::size_t>(facts.type)] = &facts;
  return all;
}();

const TypeFacts& facts_of(DType type) { return *kByNumber[static_cast<std::size_t>(type)]; }

void check_index(const Tensor& tensor, std::int64_t index) {
  if (index < 0 || index >= tensor.size()) {
    fail("a tensor of shape ", tensor.shape(), " is too short: it needs at least ", index + 1, " element(s)");
  }
}

}  // namespace

std::optional<DType> dtype_from_onnx(std::int64_t number) {
  for (const TypeFacts& facts : kTypes) {
    if (static_cast<std::int64_t>(facts.type) == number) return facts.type;
  }
  return std::nullopt;
}

std::size_t element_size(DType type) { return facts_of(type).size; }
std::string_view to_string(DType type) { return facts_of(type).name; }

IntegerRange range_of(DType type) {
  switch (type) {
    case DType::UInt4:
      return {0, 15};
    case DType::Int4:
      return {-8, 7};
    case DType::UInt8:
      return {0, UINT8_MAX};
    case DType::Int8:
      return {INT8_MIN, INT8_MAX};
    case DType::UInt16:
      return {0, UINT16_MAX};
    case DType::Int16:
      return {INT16_MIN, INT16_MAX};
    case DType::UInt32:
      return {0, UINT32_MAX};
    case DType::Int32:
      return {INT32_MIN, INT32_MAX};
    default:
      fail("expected an integer type of up to 32 bits, got ", type);
  }
}

Float16 Float16::from(float value) { return {std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))}; }
Float16::operator float() const { return std::bit_cast<_Float16>(bits); }
BFloat16 BFloat16::from(float value) { return {hwy::BitCastScalar<std::uint16_t>(hwy::BF16FromF32(value))}; }
BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

Tensor copy_to_tensor(DType type, Shape shape, const void* elements, std::size_t count) {
  if (element_count(shape) != static_cast<std::int64_t>(count)) {
    fail("shape ", shape, " does not hold ", count, " elements");
  }
  Tensor tensor(type, std::move(shape));
  if (count > 0) std::memcpy(tensor.data(), elements, tensor.byte_size());
  return tensor;
}

double number_at(const Tensor& tensor, std::int64_t index) {
  check_index(tensor, index);
  switch (tensor.type()) {
    case DType::Float32:
      return tensor.data<float>()[index];
    case DType::Float64:
      return tensor.data<double>()[index];
    case DType::Float16:
      return static_cast<float>(tensor.data<Float16>()[index]);
    case DType::BFloat16:
      return static_cast<float>(tensor.data<BFloat16>()[index]);
    case DType::UInt64:
      return static_cast<double>(tensor.data<std::uint64_t>()[index]);
    default:
      return static_cast<double>(integer_at(tensor, index));
  }
}

std::int64_t integer_at(const Tensor& tensor, std::int64_t index) {
  check_index(tensor, index);
  switch (tensor.type()) {
    case DType::Bool:
      return tensor.data<std::uint8_t>()[index] != 0;
    case DType::UInt4:
    case DType::UInt8:
      return tensor.data<std::uint8_t>()[index];
    case DType::Int4:
    case DType::Int8:
      return tensor.data<std::int8_t>()[index];
    case DType::UInt16:
      return tensor.data<std::uint16_t>()[index];
    case DType::Int16:
      return tensor.data<std::int16_t>()[index];
    case DType::UInt32:
      return tensor.data<std::uint32_t>()[index];
    case DType::Int32:
      return tensor.data<std::int32_t>()[index];
    case DType::UInt64:
    case DType::Int64:
      return tensor.data<std::int64_t>()[index];
    default:
      fail("expected an integer tensor, got ", tensor.type());
  }
}

std::vector<std::int64_t> integers_of(const Tensor& tensor) {
  std::vector<std::int64_t> integers(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) integers[i] = integer_at(tensor, i);
  return integers;
}

}  // namespace blocq
