#include "runtime/kernels/direct/direct_schedule.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "runtime/kernels/direct/runs.h"
#include "runtime/kernels/layer/cost.h"

namespace blocq::own {

DirectSchedule::DirectSchedule(const Layer& layer, Arithmetic arithmetic, const Staging& staging) {
  const Runs runs(layer, arithmetic);
  const std::int64_t all_panels = layer.groups * divide_up(layer.group_outputs(), kPanelColumns);
  const std::int64_t panel_bytes = runs.count * runs.steps * kPanelStepBytes;
  const std::int64_t row_bytes =
      divide_up(staging.volume().input_pixels(), layer.volume.output_pixels()) * staging.pixel_bytes();
  const double panel_cycles =
      static_cast<double>(runs.count * runs.steps) * layer.micro.cycles_of(arithmetic) +
      layer.micro.finish_cycles;
  const auto cycles = [&](std::int64_t rows, std::int64_t panels) {
    // A tile with fewer panels has more loads for each multiplication.
    const double narrowness = panels < layer.micro.tile_panels ? 1.1 : 1;
    const double working = cost::overlapped(static_cast<double>(rows * panels) * panel_cycles * narrowness,
                                            cost::fetch_cycles(panels * panel_bytes));
    // A thread with only some of the panels shares its rows with other cores, so activations move between
    // their caches.
    const auto result_bytes =
        static_cast<std::int64_t>(element_size(layer.request.outputs[0].type)) * panels * kPanelColumns;
    return working + cost::bounding_cycles(arithmetic, rows, runs.count * runs.steps) +
           (panels < all_panels ? cost::exchange_cycles(rows * (row_bytes + result_bytes) / 2) : 0);
  };
  grid = ThreadGrid::cheapest(threads_for(layer, cycles(layer.rows(), all_panels)), layer.rows(), all_panels,
                              cycles);

  // If the weights stay in the second-level cache, short bands keep the data in the first. If not, long
  // ones fetch them less often.
  const std::int64_t part_rows = divide_up(layer.rows(), grid.row_parts);
  const std::int64_t part_panels = divide_up(all_panels, grid.column_parts);
  weights_stay_cached = part_panels * panel_bytes <= cost::kCacheBudget;
  const std::int64_t held_bytes =
      arithmetic == Arithmetic::BoundedPairs ? runs.count * runs.elements : row_bytes;
  constexpr std::int64_t kBandBytes = 8 << 10;
  const std::int64_t most_rows = weights_stay_cached
                                     ? std::max<std::int64_t>(kBandBytes / held_bytes, 120)
                                     : std::max<std::int64_t>(cost::kCacheBudget / held_bytes, 60);
  streams_activations = part_rows * (row_bytes + part_panels * kPanelColumns) > 2 * cost::kCacheBudget;
  bands = divide_up(part_rows, std::min(most_rows, kMostBandRows));
  band_rows = divide_up(part_rows, bands);
  blocks = divide_up(part_panels, kBlockPanels);
  // An idle thread can take over only whole tasks, so bands are cut further if there are few.
  constexpr std::int64_t kEnoughTasks = 12;
  constexpr std::int64_t kFewestSubbandRows = 12;
  constexpr double kFewestSubbandCycles = 20000;
  const auto affordable_tasks =
      static_cast<std::int64_t>(cycles(part_rows, part_panels) / kFewestSubbandCycles);
  const std::int64_t wanted = std::min(kEnoughTasks, affordable_tasks) / (bands * blocks);
  if (grid.parts() > 1)
    subbands = std::max<std::int64_t>(std::min(wanted, part_rows / bands / kFewestSubbandRows), 1);
}

}  // namespace blocq::own
