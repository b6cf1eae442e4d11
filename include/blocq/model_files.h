#pragma once

#include <filesystem>
#include <vector>

#include "blocq/error.h"

namespace blocq {

/// The files in which an ONNX model says that its tensors are, whether they exist or not. It reads the model
/// but none of them. A compiled model has none, nor has any other file that is not an ONNX model.
BLOCQ_API std::vector<std::filesystem::path> external_data_files(const std::filesystem::path& model);

}  // namespace blocq
