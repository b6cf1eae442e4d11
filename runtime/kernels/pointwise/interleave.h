#pragma once

#include <cstdint>

namespace blocq {

inline constexpr std::int64_t kMostInterleavedPlanes = 4;

/// Sets output[pixel * count + plane] to planes[plane * stride + pixel], for 2 to kMostInterleavedPlanes
/// planes.
void interleave(const std::uint8_t* planes, std::int64_t stride, std::int64_t count, std::int64_t pixels,
                std::uint8_t* output);

}  // namespace blocq
