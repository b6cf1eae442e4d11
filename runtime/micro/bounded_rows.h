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
// its weights. The first is measured in each call and the second when packing, and each row is cut into
// stretches within which that bound fits. So the data decides how long a product takes, but never whether it
// is exact.
namespace blocq::own {

/// Norms are taken over a burst of steps. Each 16-bit lane then gets eight products.
inline constexpr std::int64_t kBurstSteps = 4;
inline constexpr std::int64_t kBurstBytes = kBurstSteps * kStepBytes;
inline constexpr std::int64_t kBoundedTileRows = 6;
inline constexpr std::int64_t kTileBurstBytes = kBoundedTileRows * kBurstBytes;

/// The rows of a tile travel in pairs, one in each half of a vector.
constexpr std::int64_t burst_offset(std::int64_t row) { return (row % 3 * 2 + row / 3) * kBurstBytes; }
constexpr std::int64_t start_index(std::int64_t row) { return row % 3 + row / 3 * 4; }

/// How the bursts of a stretch are summed, from the fastest way to the slowest.
enum class Summing : std::uint8_t {
  /// All in 16-bit lanes.
  Whole,
  /// Only a pair of products is known to fit, so each step is widened.
  Pairs,
  /// Where not even that fits, a step's data is cut into two digits of base 16. The low ones stay in their
  /// burst, and the high ones are gathered as HighSteps.
  HighDigits,
};

/// One step's four bytes for each row, at start_index(). A place that no row has holds the step's number.
struct alignas(32) HighStep {
  static constexpr std::size_t kNumberIndex = 3;
  /// So many fit 16 bits, whatever the weights.
  static constexpr std::int32_t kMostInStretch = INT16_MAX / (2 * 15 * 128);

  std::array<std::int32_t, 8> words;
};

/// Adjacent bursts of one tile, or some of its HighSteps.
struct Stretch {
  /// For centred data, what each row's lanes start from. It cancels the 128 that is added to the weights.
  std::array<std::int32_t, 8> starts;
  const std::byte* data;
  std::int64_t first_burst;
  /// Of bursts, or of HighSteps.
  std::int32_t count;
  Summing summing;
};

using BoundedTile = std::span<const Stretch>;

/// What a layer's rows and weights are like.
struct BoundedParams {
  /// As in GemmBlock, but each run is whole bursts.
  std::span<const std::int64_t> run_offsets;
  std::int64_t bursts_per_run = 0;
  /// For each burst, from burst_bound().
  std::span<const std::int32_t> weight_bounds;
  /// Whether the data becomes int8 less `centre`, and the weights uint8. If not, the centre is 0.
  bool centred = false;
  std::uint8_t centre = 0;
};

/// `energy` is the largest sum of squares of the weights in one lane of a burst, over all columns. For data
/// that is not centred, and so never negative, the weights of each sign may be summed apart.
std::int32_t burst_bound(std::int32_t energy);

/// The mean of a sample. Any centre gives the same result, and this one about the smallest norms.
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
  /// The tiles of `rows`, which start at row `first_row`, a multiple of a tile's. Each is made once.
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
