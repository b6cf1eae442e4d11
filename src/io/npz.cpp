#include "io/npz.h"

#include <zip.h>

#include <memory>
#include <set>
#include <utility>

#include "base/memory.h"
#include "io/little_endian.h"
#include "io/npy.h"

namespace blocq {
namespace {

using Bytes = std::span<const std::byte>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view kFirstMember = "PK\3\4";
constexpr std::string_view kEmptyArchive = "PK\5\6";
constexpr std::string_view kSuffix = ".npy";
constexpr std::uint64_t kLargestDeflateRatio = 1032;

Archive open_archive(Bytes bytes) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> message(&error, zip_error_fini);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive) return {archive, zip_discard};
  zip_source_free(source);
  const int code = zip_error_code_zip(&error);
  // The file starts with a zip signature, so these errors mean that its end is missing.
  if (code == ZIP_ER_NOZIP || code == ZIP_ER_TRUNCATED_ZIP)
    fail("the archive is cut short or damaged: its directory is missing");
  fail("the archive is damaged: ", zip_error_strerror(&error));
}

Tensor read_member(zip_t* archive, const zip_stat_t& member) {
  if (member.encryption_method != ZIP_EM_NONE) fail("it is encrypted");
  // NumPy writes no other method, and the others have no useful bound on how much they expand.
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE)
    fail("zip compression method ", member.comp_method, " is not supported; use numpy.savez_compressed");
  if (member.size / kLargestDeflateRatio > member.comp_size)
    fail("it claims more bytes than its data can hold");

  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0),
                                                                zip_fclose);
  if (!file) fail("it is damaged: ", zip_strerror(archive));
  const std::shared_ptr<std::byte> content = allocate(member.size);
  const zip_int64_t count = zip_fread(file.get(), content.get(), member.size);
  // libzip compares the checksum only when it is asked for more than there is.
  std::byte extra{};
  const zip_int64_t surplus = zip_fread(file.get(), &extra, 1);
  if (count < 0 || surplus < 0) fail("it is damaged: ", zip_file_strerror(file.get()));
  if (std::cmp_not_equal(count, member.size) || surplus > 0) fail("its compressed data is damaged");
  return parse_npy({content.get(), member.size});
}

}  // namespace

bool is_zip(Bytes bytes) {
  return as_text(bytes).starts_with(kFirstMember) || as_text(bytes).starts_with(kEmptyArchive);
}

std::vector<NamedTensor> parse_npz(Bytes bytes) {
  const Archive archive = open_archive(bytes);
  const zip_int64_t members = zip_get_num_entries(archive.get(), 0);
  std::vector<NamedTensor> tensors;
  std::set<std::string_view> names;
  std::uint64_t unclaimed = bytes.size();
  for (zip_int64_t index = 0; index < members; ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &member) != 0)
      fail("the archive is damaged: ", zip_strerror(archive.get()));
    // Members that share their bytes could make a small file expand without bound.
    if (member.comp_size > unclaimed) fail("the archive is damaged: its members are larger than it is");
    unclaimed -= member.comp_size;
    std::string_view name = member.name;
    // Archivers add folders and notes of their own.
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    name.remove_suffix(kSuffix.size());
    if (!names.insert(name).second) fail("the archive has two arrays named ", quote(name));
    try {
      tensors.push_back({std::string(name), read_member(archive.get(), member)});
    } catch (const Error& error) {
      fail("array ", quote(name), ": ", error.what());
    }
  }
  if (tensors.empty() && members > 0) {
    fail("it is a zip archive with no .npy file in it, such as torch.save writes; use numpy.savez");
  }
  return tensors;
}

}  // namespace blocq
