#include "import/file/external_data.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/text.h"

namespace blocq {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path find_beside(const fs::path& model, const std::string& location) {
  const std::string what = str("external data file ", quote(location));
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos) fail(what, " is not a file name");
  if (relative.has_root_path() || *relative.begin() == "..") fail(what, " is outside the model's folder");

  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  const fs::path real_folder = fs::weakly_canonical(fs::absolute(model)).parent_path();
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) fail("cannot open ", what, " in ", quote(folder.string()), ": ", error.message());
  // In a Hugging Face cache the model and its data are links into one folder of blobs.
  if (!is_inside(file, folder) && file.parent_path() != real_folder)
    fail(what, " is a link that leads outside the model's folder");
  if (!fs::is_regular_file(file)) fail(what, " is not a regular file");
  return file;
}

}  // namespace

const fs::path& ExternalData::resolve(const std::string& location) {
  if (!model_) {
    fail("its elements are in the external data file ", quote(location),
         ", which can only be found when a model is loaded from its path");
  }
  auto found = resolved_.find(location);
  if (found == resolved_.end()) found = resolved_.emplace(location, find_beside(*model_, location)).first;
  return found->second;
}

void ExternalData::check(const std::string& location, std::uint64_t offset, std::uint64_t size) {
  const std::uint64_t available = fs::file_size(resolve(location));
  if (offset > available || size > available - offset) {
    fail("external data file ", quote(location), " is cut short: it has ", available, " bytes, but ", size,
         " are needed at offset ", offset);
  }
}

void ExternalData::read(const std::string& location, std::uint64_t offset, std::span<std::byte> into) {
  const auto close = [](std::FILE* file) { static_cast<void>(std::fclose(file)); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(resolve(location).c_str(), "rbe"), close);
  if (!file || fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      std::fread(into.data(), 1, into.size(), file.get()) != into.size()) {
    fail("cannot read external data file ", quote(location), ": ", std::generic_category().message(errno));
  }
}

}  // namespace blocq
