#pragma once

#include <span>

#include "ops/attention/cached_call.h"

// Two ways to attend to a cache with some queries that share one of its heads. Both take the keys a tile at a
// time with a running softmax, so their scratch does not grow with the cache.
namespace blocq::own::cache {

inline constexpr std::int64_t kMostColumns = 64;

/// Up to kMostRows queries, each a row.
void attend_as_rows(const CachedCall& call, std::span<const CachedCall::Query> queries, float* scratch);
/// Up to kMostColumns queries, each a column, as in attention/block.h.
void attend_as_columns(const CachedCall& call, std::span<const CachedCall::Query> queries, float* scratch);

/// The scratch for either way, and for CachedCall::append(). `features` is the larger of K's and V's.
std::size_t scratch_bytes(std::int64_t features);

}  // namespace blocq::own::cache
