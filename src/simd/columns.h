#pragma once

#include <cstdint>

namespace blocq::simd {

/// For each column of a dense matrix that has rows: its mean, and the sum of its squared distances from that.
/// Rows are added in order, whatever the width of the vectors.
void column_moments(const float* input, std::int64_t rows, std::int64_t columns, float* means,
                    float* squares);

}  // namespace blocq::simd
