#pragma once

#include <cstdint>

#include "base/memory.h"
#include "runtime/micro/arithmetic.h"
#include "runtime/step/layer_shape.h"

namespace blocq::own {

/// How a window's taps and channels are cut into runs of adjacent data.
struct Runs {
  /// A whole line of the window is one run if its pixels are adjacent in memory. A first layer's three
  /// channels are then padded to whole steps once per line instead of once per tap.
  Runs(const LayerShape& shape, Arithmetic arithmetic)
      : taps_per_run(shape.groups == 1 && shape.volume.width.dilation == 1 ? shape.volume.width.kernel : 1),
        count(shape.volume.taps() / taps_per_run),
        elements(taps_per_run * shape.group_inputs()),
        steps(divide_up(elements, elements_per_step(arithmetic))) {}

  std::int64_t taps_per_run;
  /// Runs in a window.
  std::int64_t count;
  /// The length of one run.
  std::int64_t elements;
  std::int64_t steps;
};

}  // namespace blocq::own
