#include "runtime/x86/direct.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "runtime/x86/cost.h"
#include "runtime/x86/direct_weights.h"
#include "runtime/x86/layer_step.h"
#include "runtime/x86/staging.h"

namespace blocq::x86 {
namespace {

// Sums go to the epilogue a chunk at a time, while they are still in the first-level cache. Its rows are a
// multiple of both tile heights.
constexpr std::int64_t kChunkSums = 30 * kBlockColumns;
// Rows are taken in bands, over which all the weights pass.
constexpr std::int64_t kMostBandRows = 480;
constexpr std::int64_t kBandBytes = 8 << 10;

std::string_view method_name(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Quads     ? "direct"
         : arithmetic == Arithmetic::Widened ? "direct+widen"
                                             : "direct+split";
}

class DirectStep final : public LayerStep {
 public:
  DirectStep(const Layer& layer, Arithmetic arithmetic, std::shared_ptr<const DirectWeights> weights)
      : LayerStep(layer, method_name(arithmetic), weights->layout),
        arithmetic_(arithmetic),
        runs_(layer, arithmetic),
        staging_(layer, layer.set, arithmetic, runs_.elements % elements_per_step(arithmetic) == 0),
        staged_bytes_(staging_.bytes()),
        weights_(std::move(weights)),
        panel_bytes_(runs_.count * runs_.steps * kPanelStepBytes) {
    if (arithmetic != Arithmetic::Widened) {
      correct_for_data_zero_point(layer, weights_->sums);
      needs_row_sums_ = correct_for_weight_zero_point(layer);
    }
    find_run_offsets();
    share_out(layer);
  }

  std::size_t scratch_bytes() const override { return staged_bytes_; }

  void run(const StepArguments& arguments) const override {
    const std::byte* staged = staging_.stage(data(arguments), data_zero_point(arguments), arguments.scratch);
    parallel_parts(grid_.parts(), [&](int part) {
      const Range rows = grid_.rows(part, shape_.rows());
      const Range panels = grid_.columns(part, all_panels());
      const std::int64_t bands = divide_up(rows.size(), band_rows_);
      for (std::int64_t band = 0; band < bands; ++band) {
        const Range share = share_of(rows.size(), band, bands);
        run_band(arguments, staged, {rows.begin + share.begin, rows.begin + share.end}, panels,
                 band == 0 || !weights_stay_cached_);
      }
    });
  }

 private:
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

  void share_out(const Layer& layer) {
    const std::int64_t row_bytes =
        divide_up(staging_.volume().input_pixels(), shape_.volume.output_pixels()) * staging_.pixel_bytes();
    const double panel_cycles =
        static_cast<double>(runs_.count * runs_.steps) * cost::step_cycles(set_, arithmetic_) +
        cost::finish_cycles(set_);
    const auto cycles = [&](std::int64_t rows, std::int64_t panels) {
      // A tile of fewer panels than a block is held up by its loads.
      const double narrowness = set_ == VectorSet::Avx512Vnni && panels < kBlockPanels ? 1.1 : 1;
      return static_cast<double>(rows * panels) * panel_cycles * narrowness +
             cost::fetch_cycles(rows * row_bytes + panels * panel_bytes_);
    };
    grid_ = ThreadGrid::cheapest(threads_for(layer, cycles(shape_.rows(), all_panels())), shape_.rows(),
                                 all_panels(), cycles);

    // If the weights stay in the second-level cache, short bands keep the data in the first. If not, long
    // ones fetch them less often.
    weights_stay_cached_ = divide_up(all_panels(), grid_.column_parts) * panel_bytes_ <= cost::kCacheBudget;
    band_rows_ = weights_stay_cached_
                     ? std::clamp<std::int64_t>(kBandBytes / row_bytes / 30 * 30, 120, kMostBandRows)
                     : std::clamp<std::int64_t>(cost::kCacheBudget / row_bytes, 60, kMostBandRows);
  }

  void point_at_windows(const std::byte* staged, Range rows, const std::byte** windows) const {
    const Volume& volume = staging_.volume();
    // Where windows follow each other evenly across lines and images, all rows are one line.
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

  void run_band(const StepArguments& arguments, const std::byte* staged, Range rows, Range panels,
                bool prefetch) const {
    std::array<const std::byte*, kMostBandRows> windows;
    std::array<std::int32_t, kMostBandRows> row_sums;
    const std::int64_t per_group = weights_->panels_per_group;
    for (std::int64_t group = panels.begin / per_group; group * per_group < panels.end; ++group) {
      point_at_windows(staged + group * shape_.group_inputs() * element_bytes(arithmetic_), rows,
                       windows.data());
      GemmBlock block{.rows = {windows.data(), static_cast<std::size_t>(rows.size())},
                      .run_offsets = run_offsets_,
                      .steps_per_run = runs_.steps,
                      .panel_stride = weights_->panel_stride,
                      .step_stride = weights_->step_stride};
      if (needs_row_sums_) sum_rows(set_, block, runs_.elements, row_sums.data());

      const std::int64_t end = std::min(panels.end, (group + 1) * per_group);
      for (std::int64_t panel = std::max(panels.begin, group * per_group); panel < end;
           panel += kBlockPanels) {
        block.panels = std::min(kBlockPanels, end - panel);
        block.weights = weights_->panels.data<std::byte>() + panel * block.panel_stride;
        if (arithmetic_ == Arithmetic::SplitPairs) block.extra_steps = &weights_->extra_steps_of_panel[panel];
        const bool panels_follow = prefetch && block.panel_stride == panel_bytes_;
        const std::int64_t next_panels =
            panels_follow ? std::min(kBlockPanels, panels.end - panel - block.panels) : 0;
        block.upcoming = {block.weights + block.panels * block.panel_stride,
                          static_cast<std::size_t>(next_panels * panel_bytes_)};
        const std::int64_t column = (panel - group * per_group) * kPanelColumns;
        run_block(arguments, block,
                  {.first_row = rows.begin,
                   .first_column = group * shape_.group_outputs() + column,
                   .columns = std::min(block.panels * kPanelColumns, shape_.group_outputs() - column),
                   .row_sums = needs_row_sums_ ? row_sums.data() : nullptr});
      }
    }
  }

  void run_block(const StepArguments& arguments, const GemmBlock& block, Tile<std::int32_t> tile) const {
    if (can_store_bytes() && !needs_row_sums_ &&
        (set_ == VectorSet::Avx512Vnni || tile.columns % kPanelColumns == 0)) {
      const ByteOutput bytes = byte_output(arguments, tile);
      GemmBlock fused = block;
      fused.bytes = &bytes;
      multiply(set_, arithmetic_, fused);
      return apply_table(bytes, std::ssize(block.rows));
    }
    alignas(kCacheLine) std::array<std::int32_t, kChunkSums + kColumnSlack> sums;
    const SumScaling sum_scaling = scaling(arguments);
    GemmBlock chunk = block;
    tile.values = chunk.sums = sums.data();
    tile.stride = chunk.sums_stride = block.panels * kPanelColumns;
    const std::size_t rows = block.rows.size();
    const std::size_t chunks = divide_up<std::size_t>(rows, kChunkSums / tile.stride);
    const std::size_t most_rows = divide_up(rows, chunks);
    const std::size_t upcoming_per_row = block.upcoming.size() / rows;
    for (std::size_t row = 0; row < rows; row += most_rows) {
      chunk.rows = block.rows.subspan(row, std::min(most_rows, rows - row));
      chunk.upcoming = block.upcoming.subspan(row * upcoming_per_row, chunk.rows.size() * upcoming_per_row);
      multiply(set_, arithmetic_, chunk);
      tile.rows = std::ssize(chunk.rows);
      finish(arguments, sum_scaling, tile);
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
  ThreadGrid grid_;
  bool weights_stay_cached_ = true;
  std::int64_t band_rows_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_direct_step(const Layer& layer, Arithmetic arithmetic) {
  return std::make_unique<DirectStep>(layer, arithmetic, direct_weights(layer, arithmetic));
}

}  // namespace blocq::x86
