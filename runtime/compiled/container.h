#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The frame of a compiled file: a header, the graph's description, and the tensors' elements.
// docs/file-format.md describes it.
namespace blocq::compiled {

/// Both have the same layout. Version 2, for models with block-quantized weights, tells the loader to map the
/// file.
inline constexpr std::uint32_t kFirstVersion = 1;
inline constexpr std::uint32_t kMappedVersion = 2;
inline constexpr std::size_t kHeaderSize = 40;
inline constexpr std::size_t kAlignment = 64;

/// Where the elements start after a description of this size.
std::size_t elements_offset(std::size_t description_size);

/// Fills in the header of a file whose other bytes are final.
void seal(std::span<std::byte> file, std::size_t description_size, std::uint32_t version = kFirstVersion);

struct Sections {
  std::span<const std::byte> description;
  std::span<const std::byte> elements;
};

/// Refuses a cut, altered or newer file with the cause.
Sections unseal(std::span<const std::byte> file);

}  // namespace blocq::compiled
