#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

struct NamedTensor {
  /// Empty if the file gives none.
  std::string name;
  Tensor tensor;
};

/// Reads a .npy, .npz or ONNX TensorProto (.pb) file. Only .npz can hold several tensors.
BLOCQ_API std::vector<NamedTensor> read_tensors(const std::filesystem::path& path);
/// Writes the file whole or not at all. NumPy lacks bfloat16 and 4-bit types, so they are widened to float32
/// and 8 bits.
BLOCQ_API void write_npy(const std::filesystem::path& path, const Tensor& tensor);
/// Writes any other file whole or not at all.
BLOCQ_API void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace blocq
