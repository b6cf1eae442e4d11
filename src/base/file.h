#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace blocq {

/// Bytes, and what keeps them alive. Tensors may view them by sharing `owner`.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Reads a whole file into aligned memory. It is not mapped, so replacing the file later cannot crash a
/// session. Errors name the path.
SharedBytes read_file(const std::filesystem::path& path);

/// Writes the file whole or not at all, even if the process is killed meanwhile.
void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::span<const std::byte>> pieces);

}  // namespace blocq
