#include "runtime/compiled/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace blocq::compiled {

std::uint64_t hash(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace blocq::compiled
