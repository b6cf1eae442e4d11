#include "runtime/kernels/layer/thread_grid.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/kernels/layer/shared_tasks.h"

namespace blocq::own {

int threads_for(const Layer& layer, double cycles) {
  constexpr double kCyclesWorthAThread = 6000;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesWorthAThread, 1,
                                             std::min(layer.request.threads, SharedTasks::kMostParts)));
}

ThreadGrid ThreadGrid::cheapest(int threads, std::int64_t row_units, std::int64_t column_units,
                                FunctionRef<double(std::int64_t, std::int64_t)> cost) {
  ThreadGrid best;
  double lowest = cost(row_units, column_units);
  for (auto row_parts = static_cast<int>(std::min<std::int64_t>(threads, row_units)); row_parts >= 1;
       --row_parts) {
    const auto column_parts = static_cast<int>(std::min<std::int64_t>(threads / row_parts, column_units));
    const double busiest = cost(divide_up(row_units, row_parts), divide_up(column_units, column_parts));
    if (busiest < lowest) {
      lowest = busiest;
      best = {row_parts, column_parts};
    }
  }
  return best;
}

}  // namespace blocq::own
