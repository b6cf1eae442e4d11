#pragma once

#include <cstdint>

#include "runtime/kernels/direct/staging.h"
#include "runtime/kernels/layer/thread_grid.h"

namespace blocq::own {

inline constexpr std::int64_t kMostBandRows = 480;

/// How the direct kernel's work is shared among threads, and each thread's part cut to fit the caches.
struct DirectSchedule {
  DirectSchedule(const Layer& layer, Arithmetic arithmetic, const Staging& staging);

  ThreadGrid grid;
  /// The tasks of a part, from the outermost loop to the innermost: bands of rows, over which all its weights
  /// pass; blocks of panels; subbands of a band.
  std::int64_t bands = 1;
  std::int64_t blocks = 1;
  std::int64_t subbands = 1;
  /// The height of the tallest band.
  std::int64_t band_rows = 0;
  /// Whether a part's weights fit the second-level cache. If not, each block prefetches the next in every
  /// band.
  bool weights_stay_cached = true;
  /// Whether a part's data and results overflow that cache, so that the next band is worth prefetching.
  bool streams_activations = false;
};

}  // namespace blocq::own
