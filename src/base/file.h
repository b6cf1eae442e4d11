#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace blocq {

/// Bytes, and what keeps them alive. Tensors may view them by sharing `owner`.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  /// The device and inode of the file that the bytes map, or zeros.
  std::array<std::uint64_t, 2> mapped_file{};
};

/// Reads a whole file into aligned memory. It is not mapped, so replacing the file later cannot crash a
/// session. Errors name the path.
SharedBytes read_file(const std::filesystem::path& path);

/// The same, but a regular file whose first bytes are wanted so is mapped, and processes then share its
/// memory. It may be removed or have another renamed over it, but must not be written to while the bytes
/// live.
SharedBytes read_or_map_file(const std::filesystem::path& path,
                             bool (*is_wanted_mapped)(std::span<const std::byte>));

/// Writes the file whole or not at all, even if the process is killed meanwhile.
void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::span<const std::byte>> pieces);

}  // namespace blocq
