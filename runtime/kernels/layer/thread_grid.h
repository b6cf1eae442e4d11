#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/parallel.h"
#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// How many of the request's threads are worth waking for this many cycles of work.
int threads_for(const Layer& layer, double cycles);

/// Threads as a grid over a result's rows and columns.
struct ThreadGrid {
  int row_parts = 1;
  int column_parts = 1;

  /// Picks the grid whose busiest thread costs least: `cost(rows, columns)` for its share of the units.
  static ThreadGrid cheapest(int threads, std::int64_t row_units, std::int64_t column_units,
                             FunctionRef<double(std::int64_t, std::int64_t)> cost);

  int parts() const { return row_parts * column_parts; }
  Range rows(int part, std::int64_t units) const { return share_of(units, part / column_parts, row_parts); }
  Range columns(int part, std::int64_t units) const {
    return share_of(units, part % column_parts, column_parts);
  }
};

}  // namespace blocq::own
