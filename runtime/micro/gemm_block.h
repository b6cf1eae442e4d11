#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/micro/arithmetic.h"
#include "runtime/micro/bounded_rows.h"
#include "runtime/micro/byte_output.h"

// The integer matrix product under the direct and Winograd kernels. "The loop nest" in docs/architecture.md
// defines step, run, panel, block, tile and the kernels' other words.
namespace blocq::own {

/// Weights come in panels of 16 columns, whose four bytes for one step fill a cache line.
inline constexpr std::int64_t kPanelColumns = 16;
inline constexpr std::int64_t kPanelStepBytes = kPanelColumns * kStepBytes;
inline constexpr std::int64_t kBlockPanels = 4;
inline constexpr std::int64_t kBlockColumns = kBlockPanels * kPanelColumns;

/// Outliers (see Arithmetic::SplitPairs) are split off for half a panel, one AVX2 vector, at a time. Half a
/// panel has an outlier in fewer of its steps than a whole one.
inline constexpr std::int64_t kHalfPanelColumns = kPanelColumns / 2;

constexpr bool fills_half_a_last_panel(std::int64_t columns) {
  return (columns - 1) % kPanelColumns < kHalfPanelColumns;
}

/// The outliers of one step of half a panel. They are multiplied after the ordinary steps, by the same data.
struct ExtraStep {
  /// For each column, the second weight of each of its two pairs, or 0 if that stayed.
  std::array<std::int16_t, 2 * kHalfPanelColumns> weights{};
  std::int32_t run = 0;
  std::int32_t step = 0;
};

/// Some rows times up to kBlockPanels panels.
struct GemmBlock {
  /// Where each row starts. A row is read as runs of adjacent steps, at these byte offsets from its start.
  std::span<const std::byte* const> rows;
  std::span<const std::int64_t> run_offsets;
  std::int64_t steps_per_run = 0;
  /// Only for Arithmetic::BoundedPairs, which reads these tiles in place of the rows. See
  /// BoundedParams::centred.
  const BoundedTile* bounded_tiles = nullptr;
  bool centred = false;

  const std::byte* weights = nullptr;
  std::int64_t panels = 0;
  /// Whether the second half of the last panel is padding, whose sums need not be set.
  bool ends_in_half_panel = false;
  std::int64_t panel_stride = 0;
  std::int64_t step_stride = kPanelStepBytes;
  /// Null, or one list per half panel.
  const std::span<const ExtraStep>* extra_steps = nullptr;

  /// Set to the product, and aligned to a cache line, as is each of its rows.
  std::int32_t* sums = nullptr;
  std::int64_t sums_stride = 0;
  /// If not null, the product goes here instead, straight from the registers. See Microkernel::finishes.
  const ByteOutput* bytes = nullptr;

  /// Memory to prefetch during the product: the weights or the data that the caller needs next.
  std::span<const std::byte> upcoming;
};

}  // namespace blocq::own
