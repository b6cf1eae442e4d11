#pragma once

#include <cstdint>
#include <vector>

#include "integration/problem.h"

namespace blocq::test {

/// The bytes of a quantized problem's result, by the sequence of float32 operations that docs/numerics.md
/// gives, one element at a time.
std::vector<std::uint8_t> exact_bytes(const Problem& problem, const Sums& sums);

/// Those of the outputs, with a merged dense's side by side again.
std::vector<std::uint8_t> bytes_of(const std::vector<Tensor>& outputs);

}  // namespace blocq::test
