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
  /// pass; blocks of panels; slices of a band.
  std::int64_t bands = 1;
  std::int64_t blocks = 1;
  std::int64_t subbands = 1;
  /// Of the tallest band.
  std::int64_t band_rows = 0;
  bool weights_stay_cached = true;
  bool streams_activations = false;
};

}  // namespace blocq::own
