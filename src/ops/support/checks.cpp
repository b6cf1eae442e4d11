#include "ops/support/checks.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/dtype.h"

namespace blocq {
namespace {

std::string unsupported_type_name(std::int64_t number) {
  constexpr std::array<std::pair<int, std::string_view>, 13> kNames = {{{8, "string"},
                                                                        {14, "complex64"},
                                                                        {15, "complex128"},
                                                                        {17, "float8e4m3fn"},
                                                                        {18, "float8e4m3fnuz"},
                                                                        {19, "float8e5m2"},
                                                                        {20, "float8e5m2fnuz"},
                                                                        {23, "float4e2m1"},
                                                                        {24, "float8e8m0"},
                                                                        {25, "uint2"},
                                                                        {26, "int2"},
                                                                        {27, "float6e2m3"},
                                                                        {28, "float6e3m2"}}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return std::string(name);
  }
  return str(number);
}

}  // namespace

void require_floating(DType type, std::string_view what) {
  if (!is_floating(type)) fail(what, " must have a floating type, not ", type);
}

void require_integer(DType type, std::string_view what) {
  if (!is_integer(type)) fail(what, " must have an integer type, not ", type);
}

void require_numeric(DType type, std::string_view what) {
  if (!is_floating(type) && !is_integer(type)) fail(what, " must have a numeric type, not ", type);
}

void require_type(DType type, DType expected, std::string_view what) {
  if (type != expected) fail(what, " must be ", expected, ", not ", type);
}

void require_indices(DType type, std::string_view what) {
  if (type != DType::Undefined) require_integer(type, what);
}

DType common_type(InputTypes inputs) {
  DType common = DType::Undefined;
  for (const DType type : inputs) {
    if (common == DType::Undefined) common = type;
    if (type != DType::Undefined && type != common) {
      fail("the inputs must have one type, but have ", common, " and ", type);
    }
  }
  return common;
}

DType dtype_attribute(std::int64_t number, std::string_view name) {
  if (const std::optional<DType> type = dtype_from_onnx(number)) return *type;
  fail("attribute ", quote(name), " names element type ", unsupported_type_name(number),
       ", which is not supported");
}

void require_rank(const Tensor& tensor, std::int64_t rank, std::string_view what) {
  if (tensor.rank() != rank) fail(what, " must have rank ", rank, ", but has shape ", tensor.shape());
}

void require_min_rank(const Tensor& tensor, std::int64_t rank, std::string_view what) {
  if (tensor.rank() < rank) fail(what, " must have rank ", rank, " or more, but has shape ", tensor.shape());
}

void require_one_element(const Tensor& tensor, std::string_view what) {
  if (tensor.size() != 1) fail(what, " must be a single value, but has shape ", tensor.shape());
}

std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalize_axes(Ints axes, std::int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalize_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) fail("axis ", *axis, " is listed twice");
  }
  return axes;
}

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size ", a, " + ", b, " is too large");
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("the size ", a, " x ", b, " is too large");
  return product;
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<std::int64_t>::max() : product;
}

}  // namespace blocq
