#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "blocq/tensor.h"

namespace blocq {

bool is_npy(std::span<const std::byte> bytes);
/// Reads either byte order and Fortran order. The result does not refer to `bytes`.
Tensor parse_npy(std::span<const std::byte> bytes);
/// What comes before the elements in a .npy file. The type must be one that NumPy has.
std::string npy_header(DType type, const Shape& shape);

}  // namespace blocq
