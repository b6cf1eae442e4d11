#include "runtime/kernels/blockwise/driver.h"

#include <algorithm>

#include "runtime/kernels/layer/shared_tasks.h"
#include "runtime/micro/blockwise_product.h"

namespace blocq::own::blockwise {
namespace {

/// These keep a band of rounded data in the second-level cache, and most of its totals in the first. A band
/// of floats is four times as large and may spill to the third, which costs less than unpacking the weights
/// for more bands.
constexpr std::int64_t kBandElements = 256 << 10;
constexpr std::int64_t kMostBandRows = 132;
/// Each band unpacks all the weights, which pays only from this many rows.
constexpr std::int64_t kLeastBandRows = 48;
constexpr std::int64_t kWeightsWorthAThread = 1 << 15;

}  // namespace

BlockwiseStep::BlockwiseStep(const StepRequest& request, std::int64_t lone_row_panels)
    : format_(block_dense_of(request)->format()),
      finisher_(request, format_.outputs),
      rows_(element_count(request.inputs[kData].shape) / format_.inputs) {
  const double weights = static_cast<double>(format_.outputs) * static_cast<double>(format_.inputs);
  const double worthwhile = weights * static_cast<double>(divide_up(rows_, 4)) / kWeightsWorthAThread;
  parts_ =
      static_cast<int>(std::clamp<double>(worthwhile, 1, std::min(request.threads, SharedTasks::kMostParts)));

  const std::int64_t most = std::clamp(kBandElements / padded_inputs(), kLeastBandRows, kMostBandRows);
  std::int64_t bands = divide_up(rows_, most);
  // If each thread has whole bands, no band is prepared twice.
  if (rows_ >= parts_ * kLeastBandRows) bands = round_up(bands, parts_);
  band_rows_ = round_up(divide_up(rows_, bands), kRoundedTileRows);

  groups_ = divide_up(format_.panels(), rows_ == 1 ? lone_row_panels : kBlockPanels);
  // A single row is multiplied panel by panel, so its groups may have any width, and are shared out evenly.
  if (rows_ == 1) groups_ = std::min(round_up(groups_, parts_), format_.panels());
}

std::size_t BlockwiseStep::totals_bytes() const {
  static_assert(kWidePanels * kPanelColumns <= kRoundedTileRows * kBlockColumns);
  return (band_rows_ * kBlockColumns + kColumnSlack) * sizeof(float);
}

Range BlockwiseStep::panels_of(std::int64_t group) const {
  if (rows_ == 1) return share_of(format_.panels(), group, groups_);
  return {group * kBlockPanels, std::min((group + 1) * kBlockPanels, format_.panels())};
}

void BlockwiseStep::run(const StepArguments& arguments) const {
  const std::int64_t count = divide_up(rows_, band_rows_) * groups_;
  SharedTasks tasks(parts_, divide_up(count, parts_));
  parallel_parts(parts_, [&](int part) {
    auto* scratch = arguments.scratch_of_part<std::byte>(part);
    Range rows;
    while (const auto task = tasks.next(part)) {
      const Range share = share_of(count, task->part, parts_);
      if (task->index >= share.size()) continue;
      const std::int64_t index = share.begin + task->index;
      if (const std::int64_t first = index / groups_ * band_rows_; rows.size() == 0 || first != rows.begin) {
        rows = {first, std::min(first + band_rows_, rows_)};
        prepare(static_cast<const float*>(arguments.inputs[kData]) + first * format_.inputs, rows.size(),
                scratch + totals_bytes());
      }
      run_task(arguments, rows, panels_of(index % groups_), scratch);
    }
  });
}

void BlockwiseStep::run_task(const StepArguments& arguments, Range rows, Range panels,
                             std::byte* scratch) const {
  const std::int64_t first = panels.begin * kPanelColumns;
  const std::int64_t columns = std::min(panels.end * kPanelColumns, format_.outputs) - first;
  auto* totals = reinterpret_cast<float*>(scratch);
  std::fill_n(totals, std::max(rows.size() * kBlockColumns, panels.size() * kPanelColumns), 0.0F);
  if (const auto* bias = static_cast<const float*>(arguments.inputs[kBias])) {
    for (std::int64_t row = 0; row < rows.size(); ++row)
      std::copy_n(bias + first, columns, totals + row * kBlockColumns);
  }
  std::int64_t finished = 0;
  const auto finish_before = [&](std::int64_t end) {
    const std::int64_t begin = std::exchange(finished, end);
    if (begin == end) return;
    finisher_.finish(arguments, {totals + begin * kBlockColumns, kBlockColumns, rows.begin + begin,
                                 end - begin, first, columns});
  };
  multiply({scratch + totals_bytes(), rows.size(),
            static_cast<const std::byte*>(arguments.inputs[kWeight]) + panels.begin * format_.panel_bytes(),
            panels.size(), totals, finish_before});
  finish_before(rows.size());
}

void FloatBlockwiseStep::prepare(const float* data, std::int64_t rows, std::byte* work) const {
  float* padded = rows_in(work);
  if (padded_inputs() == format_.inputs) return void(std::copy_n(data, rows * format_.inputs, padded));
  for (std::int64_t i = 0; i < rows * format_.blocks(); ++i, padded += format_.padded_block()) {
    const std::int64_t count = format_.inputs_of(i % format_.blocks());
    std::fill(std::copy_n(std::exchange(data, data + count), count, padded), padded + format_.padded_block(),
              0.0F);
  }
}

}  // namespace blocq::own::blockwise
