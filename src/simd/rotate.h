#pragma once

#include <cstdint>

namespace blocq::simd {

/// own * cosines + sign * other * sines, with each product rounded as a model's own nodes would. `sign` is 1
/// or -1.
void rotate(const float* own, const float* other, const float* cosines, const float* sines, float sign,
            std::int64_t count, float* output);

}  // namespace blocq::simd
