#include "import/file/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/text.h"
#include "import/file/value_info.h"
#include "import/lent_constants.h"
#include "import/tensor_file.h"

namespace blocq {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

using Bytes = std::span<const std::byte>;

// Smaller tensors are copied out of the file, since they span few whole pages.
constexpr std::size_t kSmallestKeptInPlace = 16384;

bool is_4bit(DType type) { return type == DType::Int4 || type == DType::UInt4; }

// How many bytes or list entries hold the elements: two 4-bit ones share a byte.
std::size_t stored_count(DType type, const Shape& shape) {
  return divide_up(element_count(shape), is_4bit(type) ? 2 : 1);
}

std::size_t stored_size(DType type, const Shape& shape) {
  return stored_count(type, shape) * element_size(type);
}

void check_stored(DType type, const Shape& shape, std::size_t given, std::size_t needed,
                  std::string_view unit) {
  if (given != needed) fail("it has ", given, ' ', unit, ", but ", type, shape, " needs ", needed);
}

// Turns elements as ONNX stores them, at the start of `tensor`, into elements as Blocq holds them.
Tensor decode_in_place(Tensor tensor) {
  auto* bytes = tensor.data<std::uint8_t>();
  if (tensor.type() == DType::Bool) {
    for (std::int64_t i = 0; i < tensor.size(); ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
  } else if (is_4bit(tensor.type())) {
    const int sign = tensor.type() == DType::Int4 ? 8 : 0;
    for (std::int64_t i = tensor.size() - 1; i >= 0; --i) {
      const int nibble = bytes[i / 2] >> (i % 2 * 4) & 15;
      bytes[i] = static_cast<std::uint8_t>((nibble ^ sign) - sign);
    }
  }
  return tensor;
}

Tensor from_bytes(Bytes bytes, DType type, const Shape& shape) {
  check_stored(type, shape, bytes.size(), stored_size(type, shape), "bytes of data");
  Tensor tensor(type, shape);
  std::ranges::copy(bytes, tensor.data<std::byte>());
  return decode_in_place(std::move(tensor));
}

// A view if the bytes have an owner and are already in Blocq's format. Otherwise a copy.
Tensor view_or_copy(Bytes bytes, DType type, const Shape& shape, const std::shared_ptr<const void>& owner) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % element_size(type) == 0;
  if (!owner || bytes.empty() || !aligned || is_4bit(type) || type == DType::Bool)
    return from_bytes(bytes, type, shape);
  check_stored(type, shape, bytes.size(), stored_size(type, shape), "bytes of data");
  return Tensor::view(type, shape, bytes.data(), owner);
}

// Each entry of the list holds one stored element in its low bytes.
template <class Entry>
Tensor from_list(const google::protobuf::RepeatedField<Entry>& list, DType type, const Shape& shape) {
  check_stored(type, shape, list.size(), stored_count(type, shape), "values");
  Tensor tensor(type, shape);
  const std::size_t size = element_size(type);
  auto* out = tensor.data<std::byte>();
  for (const Entry& entry : list) std::memcpy(std::exchange(out, out + size), &entry, size);
  return decode_in_place(std::move(tensor));
}

Tensor from_typed_field(const onnx::TensorProto& proto, DType type, const Shape& shape) {
  switch (type) {
    case DType::Float32:
      return from_list(proto.float_data(), type, shape);
    case DType::Float64:
      return from_list(proto.double_data(), type, shape);
    case DType::Int64:
      return from_list(proto.int64_data(), type, shape);
    case DType::UInt32:
    case DType::UInt64:
      return from_list(proto.uint64_data(), type, shape);
    default:
      return from_list(proto.int32_data(), type, shape);
  }
}

std::uint64_t parse_size(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  std::uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size())
    fail("the ", entry.key(), " of its external data is ", quote(text), ", which is not a size");
  return size;
}

}  // namespace

Tensor TensorReader::read(const onnx::TensorProto& proto) {
  const DType type = supported_dtype(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.has_segment()) fail("tensors in segments are not supported");
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return read_external(proto, type, shape);
  if (const auto raw = raw_.extract(&proto); raw && !raw.mapped().empty())
    return take_from_file(raw.mapped(), type, shape);
  if (!proto.raw_data().empty()) return from_bytes(std::as_bytes(std::span(proto.raw_data())), type, shape);
  return from_typed_field(proto, type, shape);
}

Tensor TensorReader::take_from_file(Bytes bytes, DType type, const Shape& shape) {
  if (!owner_ || bytes.size() < kSmallestKeptInPlace) return from_bytes(bytes, type, shape);
  return view_or_copy(bytes, type, shape, own_pages(bytes, owner_));
}

Tensor TensorReader::read_external(const onnx::TensorProto& proto, DType type, const Shape& shape) {
  if (const auto loan = lent_ ? lent_->find(proto.name()) : std::nullopt)
    return view_or_copy(loan->bytes, type, shape, loan->owner);
  const std::size_t size = stored_size(type, shape);
  std::string location;
  std::uint64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry);
    if (entry.key() == "length") check_stored(type, shape, parse_size(entry), size, "bytes of external data");
  }
  external_.check(location, offset, size);
  Tensor tensor(type, shape);
  external_.read(location, offset, {tensor.data<std::byte>(), size});
  return decode_in_place(std::move(tensor));
}

Tensor TensorReader::read(const onnx::SparseTensorProto& proto) {
  const Tensor values = read(proto.values());
  const Tensor indices = proto.has_indices() ? read(proto.indices()) : Tensor(DType::Int64, {0});
  const Shape shape(proto.dims().begin(), proto.dims().end());
  // An index is either one number into the flattened tensor or one number per axis.
  const Shape bounds = indices.rank() == 2 ? shape : Shape{element_count(shape)};
  if (indices.size() != values.size() * std::ssize(bounds))
    fail("its ", values.size(), " sparse values do not fit indices of shape ", indices.shape());

  const std::size_t size = element_size(values.type());
  expanded_bytes_ += element_count(shape) * size;
  require_within_memory_limit(expanded_bytes_, memory_limit_);
  Tensor dense = Tensor::zeros(values.type(), shape);
  std::int64_t next = 0;
  for (std::int64_t i = 0; i < values.size(); ++i) {
    std::int64_t place = 0;
    for (const std::int64_t bound : bounds) {
      const std::int64_t index = integer_at(indices, next++);
      if (index < 0 || index >= bound) fail("sparse index ", index, " is out of range for shape ", shape);
      place = place * bound + index;
    }
    std::memcpy(dense.data<std::byte>() + place * size, values.data<std::byte>() + i * size, size);
  }
  return dense;
}

NamedTensor parse_tensor_proto(Bytes bytes) {
  onnx::TensorProto proto;
  TensorReader reader(parse_tensor(bytes, proto), {});
  return {proto.name(), reader.read(proto)};
}

}  // namespace blocq
