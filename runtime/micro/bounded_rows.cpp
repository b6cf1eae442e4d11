#include "runtime/micro/bounded_rows.h"

#include <algorithm>
#include <cmath>

#include "base/memory.h"

namespace blocq::own {
namespace {

std::size_t index_bytes(std::int64_t tiles) { return round_up(tiles * sizeof(BoundedTile), kCacheLine); }

}  // namespace

// The data's sums of squares are halved to fit 16 bits, and the 2 here makes up for that.
std::int32_t burst_bound(std::int32_t energy) {
  return static_cast<std::int32_t>(std::ceil(std::sqrt(2.0 * energy)));
}

std::uint8_t centre_of(std::span<const std::uint8_t> data) {
  constexpr std::size_t kSamples = 128;
  // An odd distance keeps the samples from falling in only a few channels.
  const std::size_t step = data.size() / kSamples | 1;
  std::size_t total = 0;
  for (std::size_t i = 0; i < data.size(); i += step) total += data[i];
  const std::size_t count = divide_up(data.size(), step);
  return static_cast<std::uint8_t>((total + count / 2) / count);
}

std::size_t BoundedRows::scratch_bytes(std::int64_t rows, std::int64_t bursts) {
  const std::int64_t tiles = divide_up(rows, kBoundedTileRows);
  return index_bytes(tiles) +
         tiles * bursts * (kTileBurstBytes + kBurstSteps * sizeof(HighStep) + 2 * sizeof(Stretch));
}

BoundedRows::BoundedRows(const BoundedParams& params, CutTile cut_tile, std::int64_t rows, std::byte* scratch)
    : params_(params),
      cut_tile_(cut_tile),
      tile_bytes_(std::ssize(params.weight_bounds) * kTileBurstBytes),
      tile_steps_(std::ssize(params.weight_bounds) * kBurstSteps),
      tiles_(reinterpret_cast<BoundedTile*>(scratch), divide_up(rows, kBoundedTileRows)),
      data_(scratch + index_bytes(std::ssize(tiles_))),
      high_steps_(reinterpret_cast<HighStep*>(data_ + tiles_.size() * tile_bytes_)),
      stretches_(reinterpret_cast<Stretch*>(high_steps_ + tiles_.size() * tile_steps_)) {
  clear();
}

void BoundedRows::clear() {
  std::ranges::fill(tiles_, BoundedTile());
  next_stretch_ = stretches_;
}

const BoundedTile* BoundedRows::tiles_of(std::span<const std::byte* const> rows, std::int64_t first_row) {
  for (std::int64_t row = 0; row < std::ssize(rows); row += kBoundedTileRows) {
    const std::int64_t tile = (first_row + row) / kBoundedTileRows;
    if (!tiles_[tile].empty()) continue;
    Stretch* first = next_stretch_;
    next_stretch_ = cut_tile_(params_, rows.subspan(row, std::min(kBoundedTileRows, std::ssize(rows) - row)),
                              data_ + tile * tile_bytes_, high_steps_ + tile * tile_steps_, first);
    tiles_[tile] = {first, next_stretch_};
  }
  return &tiles_[first_row / kBoundedTileRows];
}

}  // namespace blocq::own
