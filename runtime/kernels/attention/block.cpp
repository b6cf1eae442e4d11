#include "runtime/kernels/attention/block.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/memory.h"
#include "runtime/kernels/product/panel_product.h"

namespace blocq::own::attention {
namespace {

using enum FusedAttention::Input;
using Layout = ScratchLayout;

class BlockRun {
 public:
  BlockRun(const Problem& problem, const AttentionSequence& sequence, const Operands& operands,
           const Block& block)
      : problem_(problem),
        shape_(problem.shape),
        params_(problem.op->params()),
        loops_(problem.loops),
        sequence_(sequence),
        operands_(operands),
        block_(block),
        width_(block.width),
        result_{operands.scratch<float>(&Layout::result), shape_.value_features, width_},
        softmax_{sequence.exponent_factor, largest_.data(), total_.data(), correction_.data()} {
    // Not minus infinity, which would make NaN of a first tile whose keys are all hidden.
    largest_.fill(std::numeric_limits<float>::lowest());
  }

  void run() {
    if (shape_.keys > 0 && problem_.packed[kKey].zero_point != 0)
      multiply_queries(operands_.scratch(&Layout::key_zeros), 1, query_excess_.data());
    const std::int64_t seen = seen_keys();
    // The columns that no product writes could otherwise hold subnormal numbers, which are slow.
    if (seen == 0 || has_few_queries()) std::fill_n(result_.values, result_.rows * width_, 0.0F);
    if (has_few_queries())
      std::fill_n(scores_of({}).values, (problem_.rounds_weights ? seen : kKeysPerTile) * width_, 0.0F);
    for (std::int64_t first = 0; first < seen; first += kKeysPerTile) {
      const Range keys{first, std::min(first + kKeysPerTile, seen)};
      compute_scores(keys);
      loops_.exponentiate(scores_of(keys), softmax_);
      if (problem_.rounds_weights) {
        std::copy_n(largest_.data(), width_, largest_after(keys));
      } else {
        add_float_values(keys);
      }
    }
    if (!problem_.rounds_weights) {
      divide_by_totals();
    } else if (seen > 0) {
      problem_.integer_weights ? weigh_integer_values(seen) : weigh_float_values(seen);
    }
    operands_.store(block_, result_.values);
  }

 private:
  bool has_few_queries() const { return block_.queries.size() <= kFewColumns; }

  /// The keys to visit. A causal mask hides the later tiles from the whole block, so they are skipped, except
  /// with integer weights: the Excess of V's rows is computed over all keys.
  std::int64_t seen_keys() const {
    if (!params_.causal || problem_.integer_weights) return shape_.keys;
    return std::clamp<std::int64_t>(block_.queries.end + sequence_.causal_offset, 0, shape_.keys);
  }

  Columns scores_of(Range keys) const {
    const std::int64_t row = problem_.rounds_weights ? keys.begin : 0;
    return {operands_.scratch<float>(&Layout::scores) + row * width_, keys.size(), width_};
  }

  float* largest_after(Range keys) const {
    return operands_.scratch<float>(&Layout::largest_by_tile) + keys.begin / kKeysPerTile * width_;
  }

  std::int64_t key_row_bytes() const { return problem_.padded_features * problem_.packed[kKey].bytes(); }

  void multiply_queries(const std::byte* key_rows, std::int64_t count, std::int32_t* sums) const {
    multiply_panels(problem_.micro, {.rows = key_rows,
                                     .row_stride = key_row_bytes(),
                                     .row_count = count,
                                     .steps = key_row_bytes() / kStepBytes,
                                     .panels = operands_.scratch(&Layout::queries),
                                     .panel_count = width_ / kPanelColumns,
                                     .panel_stride = kPanelStepBytes,
                                     .step_stride = width_ * kStepBytes,
                                     .sums = sums,
                                     .sums_stride = width_});
  }

  void multiply_floats(const FloatProduct& product) const {
    has_few_queries() ? loops_.multiply_few(product, block_.queries.size()) : loops_.multiply(product);
  }

  void compute_scores(Range keys) const {
    const Columns scores = scores_of(keys);
    Excess excess;
    if (problem_.integer_scores) {
      multiply_queries(operands_.scratch(&Layout::keys) + keys.begin * key_row_bytes(), keys.size(),
                       reinterpret_cast<std::int32_t*>(scores.values));
      excess = {operands_.scratch<std::int32_t>(&Layout::key_excess) + keys.begin, query_excess_.data()};
    } else {
      const KeyRows rows = operands_.floats(kKey, block_);
      multiply_floats({.left = rows.values + keys.begin * rows.key_stride,
                       .row_stride = rows.key_stride,
                       .depth_stride = rows.feature_stride,
                       .right = {operands_.scratch<float>(&Layout::queries), shape_.features, width_},
                       .result = scores});
    }
    for (bool are_sums = problem_.integer_scores; const ScoreStage& stage : sequence_.stages()) {
      const MaskTile mask = stage.mask ? operands_.mask(*stage.mask, block_, keys) : MaskTile();
      loops_.apply_stage(scores, stage, are_sums ? &excess : nullptr, stage.mask ? &mask : nullptr);
      are_sums = false;
    }
    const std::int64_t hidden_from_first_key = keys.begin - sequence_.causal_offset - block_.queries.begin;
    if (params_.causal && hidden_from_first_key + keys.size() > 1)
      loops_.hide_future(scores, hidden_from_first_key);
  }

  void add_float_values(Range keys) const {
    const KeyRows rows = operands_.floats(kValue, block_);
    multiply_floats({.left = rows.values + keys.begin * rows.key_stride,
                     .row_stride = rows.feature_stride,
                     .depth_stride = rows.key_stride,
                     .right = scores_of(keys),
                     .result = result_,
                     .old_factors = keys.begin == 0 ? nullptr : correction_.data()});
  }

  void divide_by_totals() {
    const bool zeroes_nan = params_.zeroes_nan || shape_.has_no_keys;
    for (std::int64_t i = 0; i < width_; ++i)
      correction_[i] = zeroes_nan && !(total_[i] > 0) ? 0 : sequence_.result_factor / total_[i];
    loops_.scale_columns(result_, correction_.data());
  }

  void round_weights(Range keys, std::byte* panels = nullptr, std::int64_t panel_stride = 0) const {
    loops_.round_weights(scores_of(keys), {softmax_, largest_after(keys), sequence_.weight_roundings(),
                                           problem_.weights, panels, panel_stride});
  }

  void weigh_float_values(std::int64_t seen) {
    correction_.fill(1);
    for (std::int64_t first = 0; first < seen; first += kKeysPerTile) {
      const Range keys{first, std::min(first + kKeysPerTile, seen)};
      round_weights(keys);
      add_float_values(keys);
    }
    loops_.apply_stage(result_, {sequence_.result_factor}, nullptr, nullptr);
  }

  void weigh_integer_values(std::int64_t seen) const {
    const std::int64_t bytes = problem_.weights.bytes();
    const std::int64_t panel_stride = kKeysPerChunk * bytes * kPanelColumns;
    // The last row gives the columns' Excess.
    const std::int64_t rows = result_.rows + 1;
    auto* sums = reinterpret_cast<std::int32_t*>(result_.values);
    auto* chunk_sums = operands_.scratch<std::int32_t>(&Layout::chunk_sums);
    std::byte* panels = operands_.scratch(&Layout::weight_panels);
    for (std::int64_t chunk = 0; chunk < seen; chunk += kKeysPerChunk) {
      const std::int64_t end = std::min(chunk + kKeysPerChunk, seen);
      for (std::int64_t first = chunk; first < end; first += kKeysPerTile) {
        round_weights({first, std::min(first + kKeysPerTile, end)},
                      panels + (first - chunk) * bytes * kPanelColumns, panel_stride);
      }
      multiply_panels(problem_.micro, {.rows = operands_.scratch(&Layout::values) + chunk * bytes,
                                       .row_stride = problem_.value_stride * bytes,
                                       .row_count = rows,
                                       .steps = divide_up((end - chunk) * bytes, kStepBytes),
                                       .panels = panels,
                                       .panel_count = width_ / kPanelColumns,
                                       .panel_stride = panel_stride,
                                       .sums = chunk == 0 ? sums : chunk_sums,
                                       .sums_stride = width_});
      if (chunk > 0) loops_.add_sums(chunk_sums, sums, rows * width_);
    }
    const Excess excess{operands_.scratch<std::int32_t>(&Layout::value_excess), sums + result_.rows * width_};
    loops_.apply_stage(result_, {sequence_.result_factor}, &excess, nullptr);
  }

  alignas(kCacheLine) std::array<float, kBlockQueries> largest_;
  alignas(kCacheLine) std::array<float, kBlockQueries> total_{};
  alignas(kCacheLine) std::array<float, kBlockQueries> correction_;
  alignas(kCacheLine) std::array<std::int32_t, kBlockQueries> query_excess_{};

  const Problem& problem_;
  const AttentionShape& shape_;
  const AttentionParams& params_;
  const Loops& loops_;
  const AttentionSequence& sequence_;
  const Operands& operands_;
  const Block& block_;
  std::int64_t width_;
  Columns result_;
  Softmax softmax_;
};

}  // namespace

void attend(const Problem& problem, const AttentionSequence& sequence, Operands& operands,
            const Block& block) {
  if (problem.shape.keys > 0) operands.load(block);
  BlockRun(problem, sequence, operands, block).run();
}

}  // namespace blocq::own::attention
