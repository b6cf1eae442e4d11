#include "io/npz.h"

#include <zlib.h>

#include <algorithm>
#include <climits>
#include <set>

#include "base/memory.h"
#include "io/little_endian.h"
#include "io/npy.h"

// The records are those of PKWARE's APPNOTE.TXT.
namespace blocq {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr std::string_view kSuffix = ".npy";
constexpr std::uint64_t kStored = 0;
constexpr std::uint64_t kDeflated = 8;
constexpr std::uint64_t kLargestDeflateRatio = 1032;

struct Member {
  std::string_view name;
  bool encrypted = false;
  std::uint64_t method = 0;
  std::uint64_t crc = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

// Starts after the record's signature.
LittleEndianReader record_at(Bytes bytes, std::uint64_t offset, std::string_view signature) {
  LittleEndianReader reader(bytes, "the archive");
  reader.skip(offset);
  if (as_text(reader.take(signature.size())) != signature) fail("the archive is damaged");
  return reader;
}

struct Directory {
  std::uint64_t entries = 0;
  std::uint64_t offset = 0;
};

Directory find_directory(Bytes archive) {
  constexpr std::size_t kEndSize = 22;
  constexpr std::size_t kLocatorSize = 20;
  const std::string_view text = as_text(archive);
  const std::size_t end = text.rfind(kEnd, std::max(text.size(), kEndSize) - kEndSize);
  if (end == std::string_view::npos) fail("the archive is cut short: its directory is missing");

  const bool zip64 = end >= kLocatorSize && text.substr(end - kLocatorSize).starts_with(kZip64Locator);
  LittleEndianReader reader =
      record_at(archive, zip64 ? end - kLocatorSize : end, zip64 ? kZip64Locator : kEnd);
  if (zip64) {
    reader.skip(4);
    reader = record_at(archive, reader.integer(8), kZip64End);
  }
  reader.skip(zip64 ? 28 : 6);
  const std::uint64_t entries = reader.integer(zip64 ? 8 : 2);
  reader.skip(zip64 ? 8 : 4);
  return {entries, reader.integer(zip64 ? 8 : 4)};
}

// A field that does not fit in 32 bits is all ones, and its value is in the extra field numbered 1.
void read_zip64_fields(Bytes extra, Member& member) {
  LittleEndianReader fields(extra, "the archive");
  while (fields.rest().size() >= 4) {
    const std::uint64_t number = fields.integer(2);
    LittleEndianReader field(fields.take(fields.integer(2)), "the archive");
    if (number != 1) continue;
    for (std::uint64_t* value : {&member.size, &member.stored_size, &member.offset}) {
      if (*value == UINT32_MAX) *value = field.integer(8);
    }
  }
}

std::vector<Member> list_members(Bytes archive) {
  auto [entries, offset] = find_directory(archive);
  std::vector<Member> members;
  std::uint64_t unclaimed = archive.size();
  for (; entries > 0; --entries) {
    LittleEndianReader reader = record_at(archive, offset, kDirectoryEntry);
    Member& member = members.emplace_back();
    reader.skip(4);
    member.encrypted = (reader.integer(2) & 1) != 0;
    member.method = reader.integer(2);
    reader.skip(4);
    member.crc = reader.integer(4);
    member.stored_size = reader.integer(4);
    member.size = reader.integer(4);
    const std::uint64_t name_size = reader.integer(2);
    const std::uint64_t extra_size = reader.integer(2);
    const std::uint64_t comment_size = reader.integer(2);
    reader.skip(8);
    member.offset = reader.integer(4);
    member.name = as_text(reader.take(name_size));
    read_zip64_fields(reader.take(extra_size), member);
    reader.skip(comment_size);
    offset = archive.size() - reader.rest().size();
    // Members that share their bytes could make a small file expand without bound.
    if (member.stored_size > unclaimed) fail("the archive is damaged: its members are larger than it is");
    unclaimed -= member.stored_size;
  }
  return members;
}

Bytes stored_bytes(Bytes archive, const Member& member) {
  LittleEndianReader reader = record_at(archive, member.offset, kLocalHeader);
  reader.skip(22);
  const std::uint64_t name_size = reader.integer(2);
  reader.skip(name_size + reader.integer(2));
  return reader.take(member.stored_size);
}

std::shared_ptr<std::byte> inflate_exactly(Bytes input, std::uint64_t size) {
  if (size / kLargestDeflateRatio > input.size()) fail("it claims more bytes than its data can hold");
  std::shared_ptr<std::byte> output = allocate(size);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("out of memory");
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(input.data()));
  stream.next_out = reinterpret_cast<Bytef*>(output.get());
  int status = Z_OK;
  while (status == Z_OK) {
    // zlib counts in 32 bits.
    stream.avail_in = std::min<std::uint64_t>(input.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<std::uint64_t>(size - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!whole) fail("its compressed data is damaged");
  return output;
}

Tensor read_member(Bytes archive, const Member& member) {
  if (member.encrypted) fail("it is encrypted");
  Bytes content = stored_bytes(archive, member);
  std::shared_ptr<std::byte> inflated;
  if (member.method == kDeflated) {
    inflated = inflate_exactly(content, member.size);
    content = {inflated.get(), member.size};
  } else if (member.method != kStored) {
    fail("zip compression method ", member.method, " is not supported; use numpy.savez_compressed");
  }
  if (crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) != member.crc) {
    fail("it is damaged: its checksum is wrong");
  }
  return parse_npy(content);
}

}  // namespace

bool is_zip(Bytes bytes) {
  return as_text(bytes).starts_with(kLocalHeader) || as_text(bytes).starts_with(kEnd);
}

std::vector<NamedTensor> parse_npz(Bytes bytes) {
  const std::vector<Member> members = list_members(bytes);
  std::vector<NamedTensor> tensors;
  std::set<std::string_view> names;
  for (const Member& member : members) {
    // Archivers add folders and notes of their own.
    if (!member.name.ends_with(kSuffix) || member.name.starts_with("__MACOSX/")) continue;
    const std::string_view name = member.name.substr(0, member.name.size() - kSuffix.size());
    if (!names.insert(name).second) fail("the archive has two arrays named ", quote(name));
    try {
      tensors.push_back({std::string(name), read_member(bytes, member)});
    } catch (const Error& error) {
      fail("array ", quote(name), ": ", error.what());
    }
  }
  if (tensors.empty() && !members.empty()) {
    fail("it is a zip archive with no .npy file in it, such as torch.save writes; use numpy.savez");
  }
  return tensors;
}

}  // namespace blocq
