#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/step/step.h"

namespace blocq {

/// Copies adjacent rows to places that are `output_stride` bytes apart.
std::unique_ptr<Step> make_copy_rows_step(std::int64_t rows, std::size_t row_bytes,
                                          std::size_t output_stride);

}  // namespace blocq
