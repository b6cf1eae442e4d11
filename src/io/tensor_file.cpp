#include "io/tensor_file.h"

#include <array>

#include "base/file.h"
#include "base/text.h"
#include "import/file/file_kind.h"
#include "import/tensor_file.h"
#include "io/npy.h"
#include "io/npz.h"
#include "ops/support/cast.h"

namespace blocq {
namespace {

DType type_in_numpy(DType type) {
  if (type == DType::BFloat16) return DType::Float32;
  if (type == DType::Int4) return DType::Int8;
  return type == DType::UInt4 ? DType::UInt8 : type;
}

}  // namespace

std::vector<NamedTensor> parse_tensors(std::span<const std::byte> bytes) {
  if (bytes.empty()) fail("it is empty");
  if (is_npy(bytes)) return {{"", parse_npy(bytes)}};
  if (is_zip(bytes)) return parse_npz(bytes);
  try {
    return {parse_tensor_proto(bytes)};
  } catch (const Error& error) {
    if (const std::string_view kind = guess_file_kind(bytes); !kind.empty()) {
      // The advice after the semicolon applies only to models.
      fail("it looks like ", kind.substr(0, kind.find(';')), ", not a .npy, .npz or .pb file");
    }
    fail("it is neither .npy nor .npz, so it was taken for .pb: ", error.what());
  }
}

std::vector<NamedTensor> read_tensors(const std::filesystem::path& path) {
  const SharedBytes file = read_file(path);
  try {
    return parse_tensors(file.bytes);
  } catch (const Error& error) {
    fail("cannot read ", quote(path.native()), ": ", error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const DType type = type_in_numpy(tensor.type());
  const Tensor stored = type == tensor.type() ? tensor : cast(tensor, type);
  const std::string header = npy_header(type, stored.shape());
  const std::array pieces = {std::as_bytes(std::span(header)),
                             std::span(stored.data<std::byte>(), stored.byte_size())};
  write_file_atomically(path, pieces);
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  const std::array pieces = {std::as_bytes(std::span(content))};
  write_file_atomically(path, pieces);
}

}  // namespace blocq
