#pragma once

#include <algorithm>
#include <cstdint>

// The least work that is worth a thread, for the `grain` of parallel_for().
namespace blocq {

/// Elements of plain arithmetic that are worth a thread.
inline constexpr std::int64_t kElementGrain = 16384;

/// The grain for a parallel loop whose items each touch about `elements` values.
inline std::int64_t grain_for(std::int64_t elements) {
  return 1 + 8192 / std::max<std::int64_t>(elements, 1);
}

}  // namespace blocq
