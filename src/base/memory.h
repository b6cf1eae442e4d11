#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace blocq {

inline constexpr std::size_t kCacheLine = 64;

/// Uninitialized memory, aligned to a cache line. Throws an Error that gives the size if the system or the
/// thread's MemoryBudget has no room.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// An owner for `part`, which nothing else may read, of the allocation `whole`. When the owner is destroyed,
/// the pages that lie entirely within `part` return to the system, however long `whole` lives.
std::shared_ptr<const void> own_pages(std::span<const std::byte> part, std::shared_ptr<const void> whole);

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace blocq
