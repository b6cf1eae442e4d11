#pragma once

#include <cstdint>

// The vector loops of attention for a few queries, as when a decoder makes one token. Their lanes are
// features or keys, and each row of K and V is read once for all the queries.
namespace blocq::own::cache {

/// The most queries and keys in one RowProduct.
inline constexpr std::int64_t kMostRows = 4;
inline constexpr std::int64_t kRowKeys = 128;

struct RowProduct {
  /// Adjacent rows of K or V.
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
  /// Each score is 8 partial sums, of every eighth feature, added as a tree of neighbours. `upcoming` is
  /// null, or points to as many rows of V to prefetch.
  void (*score)(const RowProduct& product, const float* upcoming);
  /// e^(score - largest), in place.
  void (*exponentiate)(float* scores, std::int64_t count, float largest);
  /// Adds the rows of V times their scores to the vectors, in the order of the keys.
  void (*weigh)(const RowProduct& product);
};

/// For the instruction set that the process uses.
const RowLoops& row_loops();

}  // namespace blocq::own::cache
