#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "blocq/error.h"

namespace blocq {

/// Element types, numbered as in ONNX. In memory, 4-bit integers take one byte each, sign-extended.
enum class DType : std::uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  UInt4 = 21,
  Int4 = 22,
};

using Shape = std::vector<std::int64_t>;

/// The type with this ONNX number, if Blocq has it.
BLOCQ_API std::optional<DType> dtype_from_onnx(std::int64_t number);
BLOCQ_API std::size_t element_size(DType type);
/// NumPy's name for the type, such as "float32".
BLOCQ_API std::string_view to_string(DType type);
/// Such as "[1, 3, 224, 224]".
BLOCQ_API std::string to_string(const Shape& shape);
/// Throws if a dimension is negative or the shape is past Blocq's limits on rank and size.
BLOCQ_API std::int64_t element_count(const Shape& shape);

/// A dense row-major array. Copies share the elements.
class BLOCQ_API Tensor {
 public:
  /// An undefined tensor, which stands for an optional input that was left out.
  Tensor() = default;
  /// Allocates elements without setting them.
  Tensor(DType type, Shape shape);

  static Tensor zeros(DType type, Shape shape);
  /// Uses memory of the caller's, which must outlive the tensor unless `owner` keeps it alive.
  static Tensor view(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner = {});

  bool defined() const { return type_ != DType::Undefined; }
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * element_size(type_); }

  /// The caller answers for `T` matching type().
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T = void>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T>
  std::span<const T> elements() const {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  /// The same elements under another shape of equal size.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;
  /// Points this tensor at other memory of the caller's, without allocating.
  void rebind(const void* data);

 private:
  DType type_ = DType::Undefined;
  Shape shape_;
  std::int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// One declared dimension: a size, a symbol such as "batch", or neither.
struct Dim {
  std::int64_t size = -1;
  std::string symbol;

  bool known() const { return size >= 0; }
};

/// What a model declares about an input or output.
struct ValueInfo {
  std::string name;
  DType type = DType::Undefined;
  /// Empty if even the rank is unknown.
  std::optional<std::vector<Dim>> shape;
};

/// Such as "[batch, 3, ?, ?]".
BLOCQ_API std::string to_string(const std::vector<Dim>& shape);

}  // namespace blocq
