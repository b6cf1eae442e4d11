#include "support/elements.h"

#include <bit>
#include <iomanip>

#include "support/format.h"

namespace blocq::cli {
namespace {

// Calls `visitor` with a value of the C++ type that stores `type`. For bfloat16, that holds the bits.
template <class Visitor>
auto visit_type(DType type, const Visitor& visitor) {
  switch (type) {
    case DType::Float32:
      return visitor(float{});
    case DType::Float64:
      return visitor(double{});
    case DType::Float16:
      return visitor(_Float16{});
    case DType::Int4:
    case DType::Int8:
      return visitor(std::int8_t{});
    case DType::Int16:
      return visitor(std::int16_t{});
    case DType::Int32:
      return visitor(std::int32_t{});
    case DType::Int64:
      return visitor(std::int64_t{});
    case DType::BFloat16:
    case DType::UInt16:
      return visitor(std::uint16_t{});
    case DType::UInt32:
      return visitor(std::uint32_t{});
    case DType::UInt64:
      return visitor(std::uint64_t{});
    default:
      return visitor(std::uint8_t{});
  }
}

}  // namespace

bool holds_floats(DType type) {
  return type == DType::Float32 || type == DType::Float64 || type == DType::Float16 ||
         type == DType::BFloat16;
}

double element_at(const Tensor& tensor, std::int64_t index) {
  if (tensor.type() == DType::BFloat16) {
    return std::bit_cast<float>(std::uint32_t{tensor.data<std::uint16_t>()[index]} << 16);
  }
  return visit_type(tensor.type(), [&]<class T>(T) { return static_cast<double>(tensor.data<T>()[index]); });
}

std::string element_text(const Tensor& tensor, std::int64_t index) {
  if (tensor.type() == DType::Int64) return std::to_string(tensor.data<std::int64_t>()[index]);
  if (tensor.type() == DType::UInt64) return std::to_string(tensor.data<std::uint64_t>()[index]);
  return concat(std::setprecision(holds_floats(tensor.type()) ? 7 : 10), element_at(tensor, index));
}

void set_element(Tensor& tensor, std::int64_t index, float value) {
  if (tensor.type() == DType::BFloat16) {
    tensor.data<std::uint16_t>()[index] = std::bit_cast<std::uint32_t>(value) >> 16;
  } else {
    visit_type(tensor.type(), [&]<class T>(T) { tensor.data<T>()[index] = static_cast<T>(value); });
  }
}

std::string type_and_shape(const Tensor& tensor) {
  return concat(to_string(tensor.type()), ' ', to_string(tensor.shape()));
}

}  // namespace blocq::cli
