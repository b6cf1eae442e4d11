#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/step/step.h"

namespace blocq {

/// Strides are in bytes. The rows are not empty.
struct RowCopy {
  std::int64_t rows = 1;
  std::size_t row_bytes = 0;
  std::size_t input_stride = 0;
  std::size_t output_stride = 0;
};

std::unique_ptr<Step> make_copy_rows_step(const RowCopy& copy);

}  // namespace blocq
