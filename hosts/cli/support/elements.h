#pragma once

#include <string>

#include "blocq/tensor.h"

// Single elements of a tensor of any type, by their row-major index.
namespace blocq::cli {

bool holds_floats(DType type);
double element_at(const Tensor& tensor, std::int64_t index);
/// Exact for integers.
std::string element_text(const Tensor& tensor, std::int64_t index);
/// The value must fit the type.
void set_element(Tensor& tensor, std::int64_t index, float value);

/// Such as "float32 [1, 10]".
std::string type_and_shape(const Tensor& tensor);

}  // namespace blocq::cli
