#pragma once

#include <cstdint>

#include "runtime/micro/arithmetic.h"

// The constants of the cost model, in cycles of a core that multiplies 512 bits a cycle; each Microkernel has
// its own too. They are fixed rather than measured at load, so that a model always gets the same kernels on
// the same instruction set.
namespace blocq::own::cost {

/// What a kernel may count on keeping in the second-level cache, which is 512 KiB or more on recent cores.
inline constexpr std::int64_t kCacheBudget = 300 << 10;

/// Copying rows and cutting them into stretches, which only Arithmetic::BoundedPairs does.
constexpr double bounding_cycles(Arithmetic arithmetic, std::int64_t rows, std::int64_t steps) {
  return arithmetic == Arithmetic::BoundedPairs ? static_cast<double>(rows * steps) * 1.2 : 0;
}

/// The cost of an ExtraStep relative to an ordinary step. It has one multiplication instead of two.
inline constexpr double kExtraStep = 0.85;

/// Bringing bytes in from beyond the second-level cache.
constexpr double fetch_cycles(std::int64_t bytes) { return static_cast<double>(bytes) / 6; }

/// Bytes that another core has just written, or is about to read. Nothing prefetches them.
constexpr double exchange_cycles(std::int64_t bytes) { return static_cast<double>(bytes) / 4; }

/// The time of arithmetic during which weights are prefetched. The longer of the two hides most of the
/// shorter.
constexpr double overlapped(double arithmetic, double fetching) {
  return arithmetic > fetching ? arithmetic + fetching / 3 : fetching + arithmetic / 3;
}

}  // namespace blocq::own::cost
