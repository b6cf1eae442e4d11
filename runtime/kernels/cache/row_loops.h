#pragma once

#include <cstdint>

// The vector loops of attention for a few queries, as when a decoder makes one token. Their lanes are
// features or keys, and each row of K and V is read once for all the queries.
namespace blocq::own::cache {

/// So many queries go together, and so many keys.
inline constexpr std::int64_t kMostRows = 4;
inline constexpr std::int64_t kRowKeys = 128;

struct RowProduct {
  /// Rows of K or V, side by side.
  const float* cached = nullptr;
  std::int64_t keys = 0;
  std::int64_t features = 0;
  /// [rows][features]: the queries, or the weighted sums.
  float* vectors = nullptr;
  /// [rows][kRowKeys], aligned to a cache line.
  float* scores = nullptr;
  std::int64_t rows = 0;
};

struct RowLoops {
  /// Each score is 8 partial sums, of every eighth feature, added as a tree of neighbours. `upcoming` has as
  /// many rows to fetch meanwhile, or is null.
  void (*score)(const RowProduct& product, const float* upcoming);
  /// e^(score - largest), in place.
  void (*exponentiate)(float* scores, std::int64_t count, float largest);
  /// Adds the rows of V times their scores to the vectors, in the order of the keys.
  void (*weigh)(const RowProduct& product);
};

/// For the instruction set that the process uses.
const RowLoops& row_loops();

}  // namespace blocq::own::cache
