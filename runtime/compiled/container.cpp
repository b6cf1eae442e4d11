#include "runtime/compiled/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/compiled/hash.h"

namespace blocq {
namespace {

// The first byte is not text and not a protobuf field of ONNX's; the line ending shows a transfer as text.
constexpr std::array<char, 8> kMagic = {'\x89', 'B', 'L', 'O', 'C', 'Q', '\r', '\n'};

struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  std::uint64_t file_size;
  std::uint64_t description_size;
  std::uint64_t checksum;
};
static_assert(sizeof(Header) == compiled::kHeaderSize && std::endian::native == std::endian::little);

std::uint64_t checksum_of(std::span<const std::byte> file) {
  return compiled::hash(file.subspan(sizeof(Header)), compiled::hash(file.first(offsetof(Header, checksum))));
}

/// What the bytes are too few for is zero.
Header header_of(std::span<const std::byte> bytes) {
  Header header{};
  std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  return header;
}

}  // namespace

bool looks_compiled(std::span<const std::byte> bytes) {
  constexpr std::size_t kUpToLineEnding = 6;
  return !bytes.empty() &&
         std::memcmp(bytes.data(), kMagic.data(), std::min(bytes.size(), kUpToLineEnding)) == 0;
}

bool asks_to_be_mapped(std::span<const std::byte> start) {
  const Header header = header_of(start);
  return header.magic == kMagic && header.version == compiled::kMappedVersion;
}

std::uint64_t stated_checksum(std::span<const std::byte> bytes) { return header_of(bytes).checksum; }

void check_intact(std::span<const std::byte> bytes) { compiled::unseal(bytes); }

namespace compiled {

std::size_t elements_offset(std::size_t description_size) {
  return round_up(kHeaderSize + description_size, kAlignment);
}

void seal(std::span<std::byte> file, std::size_t description_size, std::uint32_t version) {
  Header header{kMagic, version, file.size(), description_size, 0};
  std::memcpy(file.data(), &header, sizeof(header));
  header.checksum = checksum_of(file);
  std::memcpy(file.data(), &header, sizeof(header));
}

Sections unseal(std::span<const std::byte> file) {
  if (!looks_compiled(file)) fail("this is not a compiled Blocq model");
  if (file.size() < kHeaderSize) fail("the compiled file is cut short: it has only ", file.size(), " bytes");
  const Header header = header_of(file);
  if (header.magic != kMagic) fail("the compiled file is altered, perhaps by a transfer as text");
  if (header.version > kMappedVersion) {
    fail("the compiled file has format version ", header.version, ", which is newer than this Blocq's ",
         kMappedVersion, "; upgrade Blocq, or compile the model again");
  }
  if (file.size() < header.file_size)
    fail("the compiled file is cut short: it has ", file.size(), " of its ", header.file_size, " bytes");
  if (file.size() > header.file_size)
    fail("the compiled file is altered: it has ", file.size(), " bytes, but should have ", header.file_size);
  if (header.checksum != checksum_of(file))
    fail("the compiled file is altered or damaged: its checksum does not match");
  if (header.description_size > file.size() || elements_offset(header.description_size) > file.size())
    fail("the compiled file is damaged: its description runs past its end");
  return {file.subspan(kHeaderSize, header.description_size),
          file.subspan(elements_offset(header.description_size))};
}

}  // namespace compiled
}  // namespace blocq
