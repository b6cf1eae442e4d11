#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace blocq::compiled {

/// XXH3 with 64 bits, which keeps up with memory on any CPU.
std::uint64_t hash(std::span<const std::byte> bytes, std::uint64_t seed = 0);

}  // namespace blocq::compiled
