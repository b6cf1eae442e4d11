#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/step/matmul_problem.h"

namespace blocq::onednn {

/// Multiplies `count` consecutive pairs of the problem's matrices over their first `depth` terms, with
/// oneDNN's BLAS functions. Its threadpool build has no matmul primitive on top of those, which leaves it
/// only a reference loop for bytes without VNNI, and for floats without AVX2. `data_type` is uint8 or
/// float32.
void multiply_with_blas(const MatMulProblem& problem, DType data_type, std::int64_t count, std::int64_t depth,
                        const std::byte* left, const std::byte* right, void* result);

}  // namespace blocq::onednn
