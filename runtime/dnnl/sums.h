#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/step/layer_shape.h"

// What it takes to get exact sums from oneDNN's primitives, for convolutions and matrix products alike.
namespace blocq::onednn {

/// oneDNN passes sums through float32, which holds every integer up to 2^24. No 8-bit data drives a sum past
/// that while the weights of either sign add up to at most this.
inline constexpr std::int64_t kExactWeightSum = (1 << 24) / 256;

/// Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits: 2 * 255 * 64 still fits.
inline constexpr int kUnsaturatedWeight = 64;

inline constexpr std::int64_t kMostFinishedRows = 256;
/// A number of rows for the epilogue that is worth a thread and fits the nearest cache.
constexpr std::int64_t finished_rows(std::int64_t columns) {
  return std::clamp<std::int64_t>(4096 / columns, 1, kMostFinishedRows);
}

/// Wraps on overflow.
void add_integers(const std::int32_t* values, std::int32_t* sums, std::int64_t count);

}  // namespace blocq::onednn
