#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace blocq {

inline constexpr std::size_t kCacheLine = 64;

/// Memory aligned to a cache line and not initialized. Throws an Error that gives the size if there is none,
/// or if the thread's MemoryBudget has no room.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// An owner for a part of an allocation that nothing else reads. When it goes, the part's whole pages return
/// to the system, however long `whole` lives.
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
