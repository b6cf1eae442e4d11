#pragma once

#include <cstddef>
#include <memory>

namespace blocq {

inline constexpr std::size_t kCacheLine = 64;

/// Memory aligned to a cache line and not initialized. Throws an Error that gives the size if there is none,
/// or if the thread's MemoryBudget has no room.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace blocq
