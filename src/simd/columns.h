#pragma once

#include <cstdint>

namespace blocq::simd {

/// For each column of a dense matrix with at least one row: its mean, and the sum of squared deviations from
/// the mean. Rows are added in order, whatever the width of the vectors.
void column_moments(const float* input, std::int64_t rows, std::int64_t columns, float* means,
                    float* squares);

}  // namespace blocq::simd
