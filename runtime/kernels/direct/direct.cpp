#include "runtime/kernels/direct/direct.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "runtime/kernels/direct/direct_schedule.h"
#include "runtime/kernels/direct/direct_weights.h"
#include "runtime/kernels/direct/runs.h"
#include "runtime/kernels/direct/staging.h"
#include "runtime/kernels/layer/cost.h"
#include "runtime/kernels/layer/layer_step.h"
#include "runtime/kernels/layer/shared_tasks.h"

namespace blocq::own {
namespace {

// Sums go to the epilogue a chunk at a time, while they are still in the first-level cache. 30 rows are a
// multiple of both tile heights, 5 and 6.
constexpr std::int64_t kChunkSums = 30 * kBlockColumns;

std::string_view method_name(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::BoundedPairs) return "direct+bound";
  if (arithmetic == Arithmetic::SplitPairs) return "direct+split";
  return arithmetic == Arithmetic::Widened ? "direct+widen" : "direct";
}

class DirectStep final : public LayerStep {
 public:
  DirectStep(const Layer& layer, Arithmetic arithmetic, std::shared_ptr<const DirectWeights> weights)
      : LayerStep(layer, weights->layout),
        arithmetic_(arithmetic),
        runs_(layer, arithmetic),
        staging_(layer, layer.micro, arithmetic, runs_.elements % elements_per_step(arithmetic) == 0),
        staged_bytes_(staging_.bytes()),
        weights_(std::move(weights)),
        panel_bytes_(runs_.count * runs_.steps * kPanelStepBytes),
        schedule_(layer, arithmetic, staging_) {
    if (arithmetic != Arithmetic::Widened) {
      correct_for_data_zero_point(layer, weights_->sums);
      needs_row_sums_ = correct_for_weight_zero_point(layer);
    }
    find_run_offsets();
  }

  std::size_t scratch_bytes() const override { return staged_bytes_; }
  std::size_t thread_scratch_bytes() const override {
    if (staging_.widens_by_band()) return schedule_.band_rows * staging_.pixel_bytes() + kStepBytes;
    return bounded() ? BoundedRows::scratch_bytes(schedule_.band_rows, std::ssize(weights_->burst_bounds))
                     : 0;
  }

  void run(const StepArguments& arguments) const override {
    const std::byte* staged = staging_.stage(data(arguments), data_zero_point(arguments), arguments.scratch);
    const std::size_t data_bytes = shape_.batch * shape_.volume.input_pixels() * shape_.inputs;
    const std::uint8_t centre = weights_->centred ? centre_of({data(arguments), data_bytes}) : 0;
    const Call call{arguments, staged, centre, scaling(arguments, centre)};
    SharedTasks tasks(schedule_.grid.parts(), schedule_.bands * schedule_.blocks * schedule_.subbands);
    parallel_parts(schedule_.grid.parts(), [&](int part) {
      Windows windows;
      if (staging_.widens_by_band()) windows.widened = arguments.scratch_of_part<std::byte>(part);
      if (bounded()) {
        windows.bounded.emplace(BoundedParams{run_offsets_, runs_.steps / kBurstSteps, weights_->burst_bounds,
                                              weights_->centred, centre},
                                micro_.cut_tile, schedule_.band_rows,
                                arguments.scratch_of_part<std::byte>(part));
      }
      while (const std::optional<SharedTasks::Task> task = tasks.next(part)) run_task(call, *task, windows);
    });
  }

 private:
  struct Call {
    const StepArguments& arguments;
    const std::byte* staged;
    std::uint8_t centre;
    SumScaling scaling;
  };

  // Where the rows of one band and group start, and what is derived from them. A thread keeps this from task
  // to task.
  struct Windows {
    std::int64_t first_row = -1;
    std::int64_t group = -1;
    std::array<const std::byte*, kMostBandRows> starts;
    std::array<std::int32_t, kMostBandRows> sums;
    std::optional<BoundedRows> bounded;
    std::byte* widened = nullptr;
  };

  bool bounded() const { return arithmetic_ == Arithmetic::BoundedPairs; }
  // Subbands and chunks of a band begin at multiples of this.
  std::int64_t row_multiple() const { return bounded() ? kBoundedTileRows : 1; }

  Range share_of_rows(std::int64_t rows, std::int64_t part, std::int64_t parts) const {
    const Range share = share_of(divide_up(rows, row_multiple()), part, parts);
    return {std::min(share.begin * row_multiple(), rows), std::min(share.end * row_multiple(), rows)};
  }

  std::int64_t all_panels() const { return shape_.groups * weights_->panels_per_group; }

  void find_run_offsets() {
    const Volume& volume = staging_.volume();
    for (std::int64_t tap = 0; tap < volume.taps(); tap += runs_.taps_per_run) {
      const std::int64_t x = tap % volume.width.kernel * volume.width.dilation;
      const std::int64_t y = tap / volume.width.kernel % volume.height.kernel * volume.height.dilation;
      const std::int64_t z = tap / volume.width.kernel / volume.height.kernel * volume.depth.dilation;
      run_offsets_.push_back(((z * volume.height.input + y) * volume.width.input + x) *
                             staging_.pixel_bytes());
    }
  }

  void point_at_windows(const std::byte* staged, Range rows, const std::byte** windows) const {
    const Volume& volume = staging_.volume();
    // If the input has as many pixels as the output, the windows are evenly spaced even across lines and
    // images.
    const bool one_line = volume.input_pixels() == volume.output_pixels();
    const std::int64_t step = (one_line ? 1 : volume.width.stride) * staging_.pixel_bytes();
    for (std::int64_t row = rows.begin; row < rows.end;) {
      std::int64_t pixel = row;
      std::int64_t end = rows.end;
      if (!one_line) {
        const std::int64_t line = row / volume.width.output;
        const std::int64_t plane = line / volume.height.output;
        const std::int64_t z = plane / volume.depth.output * volume.depth.input +
                               volume.depth.start(plane % volume.depth.output);
        const std::int64_t y = z * volume.height.input + volume.height.start(line % volume.height.output);
        pixel = y * volume.width.input + volume.width.start(row % volume.width.output);
        end = std::min(end, (line + 1) * volume.width.output);
      }
      for (std::int64_t offset = pixel * staging_.pixel_bytes(); row < end; ++row, offset += step)
        *windows++ = staged + offset;
    }
  }

  void open_windows(const Call& call, Range rows, std::int64_t group, Windows& windows) const {
    if (!windows.widened) {
      return point_at_windows(call.staged + group * shape_.group_inputs() * element_bytes(arithmetic_), rows,
                              windows.starts.data());
    }
    staging_.widen_band(data(call.arguments), data_zero_point(call.arguments), rows, windows.widened);
    point_at_windows(windows.widened, {0, rows.size()}, windows.starts.data());
  }

  // What to prefetch for these rows: their residual or their data, whichever is larger.
  std::span<const std::byte> activations_of(const Call& call, Range rows) const {
    if (rows.size() <= 0) return {};
    const std::int64_t residual_bytes = has_residual() ? shape_.outputs : 0;
    if (residual_bytes > staging_.pixel_bytes()) {
      return {static_cast<const std::byte*>(call.arguments.inputs[kFirstEpilogueOperand]) +
                  rows.begin * residual_bytes,
              static_cast<std::size_t>(rows.size() * residual_bytes)};
    }
    if (staging_.widens_by_band())
      return {call.staged + rows.begin * shape_.inputs,
              static_cast<std::size_t>(rows.size() * shape_.inputs)};
    const std::byte* first = nullptr;
    const std::byte* last = nullptr;
    point_at_windows(call.staged + run_offsets_.back(), {rows.begin, rows.begin + 1}, &first);
    point_at_windows(call.staged + run_offsets_.back(), {rows.end - 1, rows.end}, &last);
    return {first, last + staging_.pixel_bytes()};
  }

  void run_task(const Call& call, SharedTasks::Task task, Windows& windows) const {
    const std::int64_t band_index = task.index / (schedule_.blocks * schedule_.subbands);
    const Range part_rows = schedule_.grid.rows(task.part, shape_.rows());
    const Range band = share_of(part_rows.size(), band_index, schedule_.bands);
    const Range subband = share_of_rows(band.size(), task.index % schedule_.subbands, schedule_.subbands);
    if (subband.size() == 0) return;
    const std::int64_t first_row = part_rows.begin + band.begin;
    const Range part_panels = schedule_.grid.columns(task.part, all_panels());
    const std::int64_t first_panel =
        part_panels.begin + task.index / schedule_.subbands % schedule_.blocks * kBlockPanels;
    const std::int64_t end_panel = std::min(first_panel + kBlockPanels, part_panels.end);
    const std::int64_t per_group = weights_->panels_per_group;

    GemmBlock block{.run_offsets = run_offsets_,
                    .steps_per_run = runs_.steps,
                    .centred = weights_->centred,
                    .panel_stride = weights_->panel_stride,
                    .step_stride = weights_->step_stride};
    if (block.panel_stride == panel_bytes_ && (band_index == 0 || !schedule_.weights_stay_cached)) {
      const Range next = share_of(std::min(kBlockPanels, part_panels.end - end_panel) * panel_bytes_,
                                  task.index % schedule_.subbands, schedule_.subbands);
      block.upcoming = {weights_->panels.data<std::byte>() + end_panel * panel_bytes_ + next.begin,
                        static_cast<std::size_t>(next.size())};
    } else if (schedule_.streams_activations && band_index + 1 < schedule_.bands) {
      const Range next = share_of(band.size(), task.index % (schedule_.blocks * schedule_.subbands),
                                  schedule_.blocks * schedule_.subbands);
      block.upcoming = activations_of(call, {first_row + band.size() + next.begin,
                                             std::min(first_row + band.size() + next.end, part_rows.end)});
    }
    for (std::int64_t panel = first_panel; panel < end_panel; panel += block.panels) {
      const std::int64_t group = panel / per_group;
      block.rows = {windows.starts.data(), static_cast<std::size_t>(band.size())};
      if (windows.first_row != first_row || windows.group != group) {
        open_windows(call, {first_row, first_row + band.size()}, group, windows);
        if (needs_row_sums_) micro_.sum_rows(block, runs_.elements, call.centre, windows.sums.data());
        if (windows.bounded) windows.bounded->clear();
        windows.first_row = first_row;
        windows.group = group;
      }
      block.rows = block.rows.subspan(subband.begin, subband.size());
      if (windows.bounded) block.bounded_tiles = windows.bounded->tiles_of(block.rows, subband.begin);
      block.panels = std::min(end_panel, (group + 1) * per_group) - panel;
      block.weights = weights_->panels.data<std::byte>() + panel * block.panel_stride;
      if (arithmetic_ == Arithmetic::SplitPairs) block.extra_steps = &weights_->extra_step_lists[2 * panel];
      const std::int64_t column = (panel - group * per_group) * kPanelColumns;
      const std::int64_t columns = std::min(block.panels * kPanelColumns, shape_.group_outputs() - column);
      block.ends_in_half_panel = fills_half_a_last_panel(columns);
      run_block(call, block,
                {.first_row = first_row + subband.begin,
                 .first_column = group * shape_.group_outputs() + column,
                 .columns = columns,
                 .row_sums = needs_row_sums_ ? &windows.sums[subband.begin] : nullptr});
    }
  }

  void run_block(const Call& call, const GemmBlock& block, Tile<std::int32_t> tile) const {
    using Finishes = Microkernel::Finishes;
    if (can_store_bytes() && !needs_row_sums_ &&
        (micro_.finishes == Finishes::All ||
         (micro_.finishes == Finishes::WholeVectors && tile.columns % micro_.lanes == 0))) {
      const ByteOutput bytes = byte_output(call.arguments, call.scaling, tile);
      GemmBlock fused = block;
      fused.bytes = &bytes;
      micro_.multiply(arithmetic_, fused);
      return apply_table(bytes, std::ssize(block.rows));
    }
    alignas(kCacheLine) std::array<std::int32_t, kChunkSums + kColumnSlack> sums;
    GemmBlock chunk = block;
    tile.values = chunk.sums = sums.data();
    tile.stride = chunk.sums_stride = block.panels * kPanelColumns;
    const std::int64_t rows = std::ssize(block.rows);
    const std::int64_t chunks = divide_up(rows, kChunkSums / tile.stride / row_multiple() * row_multiple());
    const std::size_t upcoming_per_row = block.upcoming.size() / rows;
    for (std::int64_t index = 0; index < chunks; ++index) {
      const Range range = share_of_rows(rows, index, chunks);
      chunk.rows = block.rows.subspan(range.begin, range.size());
      if (bounded()) chunk.bounded_tiles = block.bounded_tiles + range.begin / kBoundedTileRows;
      chunk.upcoming =
          block.upcoming.subspan(range.begin * upcoming_per_row, range.size() * upcoming_per_row);
      micro_.multiply(arithmetic_, chunk);
      tile.rows = std::ssize(chunk.rows);
      finish(call.arguments, call.scaling, tile);
      tile.first_row += tile.rows;
      if (tile.row_sums) tile.row_sums += tile.rows;
    }
  }

  Arithmetic arithmetic_;
  Runs runs_;
  Staging staging_;
  std::size_t staged_bytes_;
  std::shared_ptr<const DirectWeights> weights_;
  std::int64_t panel_bytes_;
  std::vector<std::int64_t> run_offsets_;
  bool needs_row_sums_ = false;
  DirectSchedule schedule_;
};

double direct_cycles(const Layer& layer, Arithmetic arithmetic, double extra_steps = 0) {
  const Runs runs(layer, arithmetic);
  const std::int64_t panels = layer.groups * divide_up(layer.group_outputs(), kPanelColumns);
  const std::int64_t steps = panels * runs.count * runs.steps;
  const auto rows = static_cast<double>(layer.rows());
  const double products = rows * static_cast<double>(steps) * layer.micro.cycles_of(arithmetic);
  const double widening =
      arithmetic == Arithmetic::Widened
          ? static_cast<double>(layer.batch * layer.volume.input_pixels() * layer.inputs) / 8
          : 0;
  const double bounding =
      cost::bounding_cycles(arithmetic, layer.rows(), layer.groups * runs.count * runs.steps);
  return cost::overlapped(products, cost::fetch_cycles(steps * kPanelStepBytes)) *
             (1 + cost::kExtraStep * extra_steps) +
         widening + bounding + rows * static_cast<double>(panels) * layer.micro.finish_cycles;
}

// Bounded sums begin by copying and measuring the data. That pays only if the copy is then multiplied by more
// than two panels, and if a row is longer than one burst, so that a 16-bit sum can span several.
bool suits_bounding(const Layer& layer) {
  const Runs runs(layer, Arithmetic::BoundedPairs);
  return runs.elements % kBurstBytes == 0 && runs.count * runs.elements > kBurstBytes &&
         layer.group_outputs() > 2 * kPanelColumns;
}

}  // namespace

Driver direct_driver(Arithmetic arithmetic) {
  const auto cycles = [=](const Layer& layer, double to_beat) -> std::optional<double> {
    // In a depthwise conv, each group would use one column of a 16-column panel.
    if (layer.is_depthwise() || is_per_channel(layer.request.inputs[kDataZeroPoint]) ||
        (arithmetic == Arithmetic::BoundedPairs && !suits_bounding(layer)))
      return std::nullopt;
    const double without_outliers = direct_cycles(layer, arithmetic);
    if (arithmetic != Arithmetic::SplitPairs || without_outliers >= to_beat) return without_outliers;
    // An extra step has weights for half a panel, but takes a whole vector.
    const double widening = static_cast<double>(layer.micro.lanes) / kHalfPanelColumns;
    return direct_cycles(layer, arithmetic, widening * outlier_share(layer));
  };
  return {std::string(method_name(arithmetic)), cycles,
          [=](const Layer& layer) {
            return std::make_unique<DirectStep>(layer, arithmetic, direct_weights(layer, arithmetic));
          },
          [=](const Layer& layer) { direct_weights(layer, arithmetic); }};
}

}  // namespace blocq::own
