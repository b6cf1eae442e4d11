#include "io/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/little_endian.h"

namespace blocq {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType type;
};

constexpr std::array<TypeCode, 13> kTypeCodes = {{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    // What numpy.save writes for the bfloat16 of ml_dtypes.
    {"V2", DType::BFloat16},
}};

struct Header {
  DType type = DType::Undefined;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

DType type_of_code(std::string_view code) {
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found != kTypeCodes.end()) return found->type;
  if (code.starts_with('O')) fail("it holds pickled Python objects, not an array of numbers");
  if (code.starts_with('U') || code.starts_with('S')) fail("it holds strings, not numbers");
  if (code.starts_with('c')) fail("it holds complex numbers, which are not supported");
  if (code == "V1") fail("it does not say which one-byte type it holds; use a .pb file for 4-bit integers");
  fail("NumPy type ", quote(code), " is not supported");
}

// The header is a Python dict literal, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        read_type(header);
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        shape = dimensions();
      } else {
        fail("the .npy header has the unknown key ", quote(key));
      }
      accept(",");
    }
    if (!shape || header.type == DType::Undefined) fail("the .npy header lacks the shape or the type");
    header.shape = std::move(*shape);
    return header;
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail_here(std::string_view wanted) const {
    fail("the .npy header is damaged: expected ", wanted, " at ", quote(rest_.substr(0, 20)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_here(quote(token));
  }

  std::string_view string() {
    const std::string_view mark = accept("'") ? "'" : accept("\"") ? "\"" : "";
    const std::size_t end = rest_.find(mark);
    if (mark.empty() || end == std::string_view::npos) fail_here("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void read_type(Header& header) {
    if (accept("[")) fail("it holds records with named fields, not an array of numbers");
    std::string_view code = string();
    header.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    header.type = type_of_code(code);
  }

  Shape dimensions() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      if (std::ssize(shape) == limits::kMaxRank) fail("its rank is past the limit of ", limits::kMaxRank);
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) fail_here("a dimension");
      rest_.remove_prefix(end - rest_.data());
      // Python 2 wrote long integers as 3L.
      accept("L");
      if (!accept(",") && !rest_.starts_with(')')) fail_here("','");
    }
    return shape;
  }

  std::string_view rest_;
};

// Removes the header from the front of `bytes`.
Header take_header(std::span<const std::byte>& bytes) {
  if (!is_npy(bytes)) fail("it is not a .npy file");
  LittleEndianReader reader(bytes, "the .npy header");
  reader.skip(kMagic.size());
  const std::uint64_t version = reader.integer(1);
  if (version < 1 || version > 3) fail("version ", version, " of the .npy format is not supported");
  reader.skip(1);
  const std::string_view text = as_text(reader.take(reader.integer(version == 1 ? 2 : 4)));
  bytes = reader.rest();
  return HeaderParser(text).parse();
}

void copy_from_fortran_order(const std::byte* source, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto width = static_cast<std::int64_t>(element_size(tensor.type()));
  Shape strides(shape.size(), width);
  for (std::int64_t axis = tensor.rank() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  Shape index(shape.size());
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    std::memcpy(tensor.data<std::byte>() + offset, source + i * width, width);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

bool is_npy(std::span<const std::byte> bytes) { return as_text(bytes).starts_with(kMagic); }

Tensor parse_npy(std::span<const std::byte> bytes) {
  const Header header = take_header(bytes);
  const std::size_t width = element_size(header.type);
  const std::size_t needed = element_count(header.shape) * width;
  if (bytes.size() != needed) {
    fail(bytes.size() < needed ? "it is cut short: " : "it goes on after its array: ", header.type, ' ',
         header.shape, " takes ", needed, " bytes, and there are ", bytes.size());
  }

  Tensor tensor(header.type, header.shape);
  auto* const data = tensor.data<std::uint8_t>();
  if (header.fortran_order) {
    copy_from_fortran_order(bytes.data(), tensor);
  } else {
    std::memcpy(data, bytes.data(), needed);
  }
  if (header.big_endian) {
    for (std::size_t i = 0; i < needed; i += width) std::reverse(data + i, data + i + width);
  }
  if (header.type == DType::Bool) {
    for (std::size_t i = 0; i < needed; ++i) data[i] = data[i] != 0 ? 1 : 0;
  }
  return tensor;
}

std::string npy_header(DType type, const Shape& shape) {
  const auto* found = std::ranges::find(kTypeCodes, type, &TypeCode::type);
  if (found == kTypeCodes.end()) fail("a .npy file cannot hold type ", type);
  std::string text = str("{'descr': '", element_size(type) == 1 ? '|' : '<', found->code,
                         "', 'fortran_order': False, 'shape': (");
  for (const std::int64_t size : shape) text += str(size, ", ");
  text += "), }";
  // The elements start at a multiple of 64 bytes, after the magic, the version, this length and a newline.
  constexpr std::size_t kPrefix = kMagic.size() + 4;
  const std::size_t length = round_up(kPrefix + text.size() + 1, 64) - kPrefix;
  text.resize(length - 1, ' ');
  return str(kMagic, '\1', '\0', static_cast<char>(length & 0xff), static_cast<char>(length >> 8), text,
             '\n');
}

}  // namespace blocq
