#include "archive.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

namespace blocq::tvm_host {
namespace {

namespace ffi = tvm::ffi;
namespace json = tvm::ffi::json;

constexpr std::int64_t kVersion = 1;
/// Compiled files start each tensor at a multiple of this.
constexpr std::size_t kStep = 64;
/// The length of the keys by which repeated runs are found. Listing a shorter run as a piece would cost more
/// than it saves.
constexpr std::size_t kKeySize = 256;

/// The bytes of several files, without the long runs that a file has in common with an earlier one.
class Pool {
 public:
  /// Returns the pieces of bytes() that make up `file`, which must outlive the pool.
  json::Array add(std::string_view file) {
    std::vector<Piece> pieces;
    std::vector<std::pair<std::string_view, std::size_t>> keys;
    for (std::size_t position = 0; position < file.size();) {
      const std::string_view rest = file.substr(position);
      Piece piece = find(rest);
      if (piece.size == 0) {
        if (position % kKeySize == 0) keys.emplace_back(rest.substr(0, kKeySize), bytes_.size());
        piece = {bytes_.size(), std::min(kStep, rest.size())};
        bytes_.append(rest.substr(0, kStep));
      }
      if (!pieces.empty() && pieces.back().offset + pieces.back().size == piece.offset) {
        pieces.back().size += piece.size;
      } else {
        pieces.push_back(piece);
      }
      position += piece.size;
    }
    offsets_.insert(keys.begin(), keys.end());

    json::Array list;
    for (const Piece& piece : pieces) list.push_back(json::Array{piece.offset, piece.size});
    return list;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  struct Piece {
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  /// Where the pool already has the start of `rest`, or an empty piece.
  Piece find(std::string_view rest) const {
    const auto found = offsets_.find(rest.substr(0, kKeySize));
    if (found == offsets_.end()) return {};
    const std::string_view known = std::string_view(bytes_).substr(found->second);
    std::size_t size = 0;
    while (size + kStep <= std::min(known.size(), rest.size()) &&
           known.substr(size, kStep) == rest.substr(size, kStep)) {
      size += kStep;
    }
    return {found->second, size};
  }

  std::string bytes_;
  std::unordered_map<std::string_view, std::size_t> offsets_;
};

template <class T>
T expect(const json::Value& value) {
  if (const auto typed = value.as<T>()) return *typed;
  throw Error("the header is damaged");
}

template <class T>
T field(const json::Object& object, const char* key) {
  return expect<T>(object.Get(key).value_or(json::Value()));
}

std::string joined(const json::Array& pieces, std::string_view pool) {
  std::string file;
  for (const json::Value& piece : pieces) {
    const auto numbers = expect<json::Array>(piece);
    if (numbers.size() != 2) throw Error("the header is damaged");
    const auto offset = static_cast<std::size_t>(expect<std::int64_t>(numbers[0]));
    const auto size = static_cast<std::size_t>(expect<std::int64_t>(numbers[1]));
    if (offset > pool.size() || size > pool.size() - offset) throw Error("it is cut short");
    file.append(pool.substr(offset, size));
  }
  return file;
}

}  // namespace

std::string write_archive(const Archive& archive) {
  Pool pool;
  json::Object regions;
  for (const auto& [name, file] : archive.regions) regions.Set(ffi::String(name), pool.add(file));
  const json::Object header{{"version", kVersion}, {"options", archive.settings}, {"regions", regions}};
  return std::string(json::Stringify(header)) + '\n' + pool.bytes();
}

Archive read_archive(std::string_view bytes) {
  const std::size_t end = bytes.find('\n');
  if (end == std::string_view::npos) throw Error("it is cut short");
  ffi::String problem;  // Given this to fill, Parse returns nothing where it would throw.
  const auto header = expect<json::Object>(json::Parse(std::string(bytes.substr(0, end)), &problem));
  if (const auto version = field<std::int64_t>(header, "version"); version != kVersion) {
    throw Error("it has version " + std::to_string(version) + ", and this Blocq reads version " +
                std::to_string(kVersion));
  }
  Archive archive{field<Settings>(header, "options"), {}};
  for (const auto& [name, pieces] : field<json::Object>(header, "regions")) {
    archive.regions.emplace(expect<ffi::String>(name),
                            joined(expect<json::Array>(pieces), bytes.substr(end + 1)));
  }
  return archive;
}

}  // namespace blocq::tvm_host
