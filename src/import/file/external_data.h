#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

namespace blocq {

/// The files beside a model that hold its tensors. None may lie outside the model's folder.
class ExternalData {
 public:
  explicit ExternalData(std::optional<std::filesystem::path> model) : model_(std::move(model)) {}

  /// Throws unless the file has `size` bytes at `offset`.
  void check(const std::string& location, std::uint64_t offset, std::uint64_t size);
  void read(const std::string& location, std::uint64_t offset, std::span<std::byte> into);

 private:
  const std::filesystem::path& resolve(const std::string& location);

  std::optional<std::filesystem::path> model_;
  std::map<std::string, std::filesystem::path> resolved_;
};

}  // namespace blocq
