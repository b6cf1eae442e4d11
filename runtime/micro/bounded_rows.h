#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/micro/arithmetic.h"

// The data as Arithmetic::BoundedPairs reads it.
//
// Most quantized activations lie near their zero point, so many products fit one 16-bit sum, and only its
// total need be widened. By Cauchy-Schwarz, a lane's sum is at most the norm of its data times the norm of
// its weights. The data's norm is measured in each call and the weights' when they are packed. The depth of
// each tile is then cut into stretches, within which that bound fits 16 bits. So the data decides how long a
// product takes, but never whether it is exact.
namespace blocq::own {

/// Norms are taken over a burst of four steps, in which each 16-bit lane gets eight products.
inline constexpr std::int64_t kBurstSteps = 4;
inline constexpr std::int64_t kBurstBytes = kBurstSteps * kStepBytes;
inline constexpr std::int64_t kBoundedTileRows = 6;
inline constexpr std::int64_t kTileBurstBytes = kBoundedTileRows * kBurstBytes;

/// Rows r and r + 3 of a tile share an AVX2 vector, one in each half. These give a row's byte offset within a
/// burst, and its index in Stretch::starts and HighStep::words.
constexpr std::int64_t burst_offset(std::int64_t row) { return (row % 3 * 2 + row / 3) * kBurstBytes; }
constexpr std::int64_t start_index(std::int64_t row) { return row % 3 + row / 3 * 4; }

/// How the bursts of a stretch are summed, from the fastest way to the slowest.
enum class Summing : std::uint8_t {
  /// All in 16-bit lanes.
  Whole,
  /// Only a pair of products is known to fit, so each step is widened.
  Pairs,
  /// Where even a pair could saturate, each byte of the step is cut into two digits of base 16. The low
  /// digits stay in their burst, and the high ones are gathered as HighSteps.
  HighDigits,
};

/// The high digits of one step: four bytes for each row, at start_index(). The spare word at kNumberIndex
/// says which step it is.
struct alignas(32) HighStep {
  static constexpr std::size_t kNumberIndex = 3;
  /// The products of this many HighSteps fit a 16-bit sum, whatever the weights.
  static constexpr std::int32_t kMostInStretch = INT16_MAX / (2 * 15 * 128);

  std::array<std::int32_t, 8> words;
};

/// Adjacent bursts of one tile that are summed in the same way, or some of the tile's HighSteps.
struct Stretch {
  /// For centred data, what each row's lanes start from. It cancels the 128 that is added to the weights.
  std::array<std::int32_t, 8> starts;
  const std::byte* data;
  std::int64_t first_burst;
  /// The number of bursts, or of HighSteps.
  std::int32_t count;
  Summing summing;
};

using BoundedTile = std::span<const Stretch>;

/// What cutting a tile into stretches needs to know of the layer.
struct BoundedParams {
  /// As in GemmBlock, but each run is whole bursts.
  std::span<const std::int64_t> run_offsets;
  std::int64_t bursts_per_run = 0;
  /// For each burst, the burst_bound() of its weights.
  std::span<const std::int32_t> weight_bounds;
  /// Whether the data becomes int8 less `centre`, and the weights uint8. If not, the centre is 0.
  bool centred = false;
  std::uint8_t centre = 0;
};

/// The weights' factor in a burst's bound. `energy` is the largest sum of their squares in any 16-bit lane of
/// any column. Data that is not centred is never negative, so the positive and the negative weights may then
/// be counted apart.
std::int32_t burst_bound(std::int32_t energy);

/// The mean of a sample of the data. Any centre gives exact sums, but the mean gives about the smallest
/// norms, and so the longest stretches.
std::uint8_t centre_of(std::span<const std::uint8_t> data);

/// Copies one tile's rows to `data`, and writes its stretches from `next` on. Returns their end.
using CutTile = Stretch* (*)(const BoundedParams& params, std::span<const std::byte* const> rows,
                             std::byte* data, HighStep* high_steps, Stretch* next);

/// Copies tiles of rows into scratch memory, and cuts them into stretches.
class BoundedRows {
 public:
  static std::size_t scratch_bytes(std::int64_t rows, std::int64_t bursts);

  /// Holds up to `rows` rows.
  BoundedRows(const BoundedParams& params, CutTile cut_tile, std::int64_t rows, std::byte* scratch);

  /// Forgets all tiles.
  void clear();
  /// The tiles of `rows`, which start at row `first_row`, a multiple of kBoundedTileRows. A tile is cut on
  /// first use, and kept until clear().
  const BoundedTile* tiles_of(std::span<const std::byte* const> rows, std::int64_t first_row);

 private:
  BoundedParams params_;
  CutTile cut_tile_;
  std::int64_t tile_bytes_;
  std::int64_t tile_steps_;
  std::span<BoundedTile> tiles_;
  std::byte* data_;
  HighStep* high_steps_;
  Stretch* stretches_;
  Stretch* next_stretch_ = nullptr;
};

}  // namespace blocq::own
