#pragma once

#include "blocq/tensor.h"
#include "import/file/external_data.h"
#include "import/file/model_file.h"
#include "import/import.h"

namespace blocq {

/// Turns TensorProtos into tensors, wherever their elements are stored.
class TensorReader {
 public:
  TensorReader(RawData raw, const ImportOptions& options)
      : raw_(std::move(raw)),
        owner_(options.owner),
        external_(options.path),
        lent_(options.lent),
        memory_limit_(options.memory_limit) {}

  /// A tensor whose raw_data was left in the file can be read only once.
  Tensor read(const onnx::TensorProto& proto);
  Tensor read(const onnx::SparseTensorProto& proto);

 private:
  Tensor read_external(const onnx::TensorProto& proto, DType type, const Shape& shape);
  Tensor take_from_file(std::span<const std::byte> bytes, DType type, const Shape& shape);

  RawData raw_;
  std::shared_ptr<const void> owner_;
  ExternalData external_;
  const LentConstants* lent_;
  std::uint64_t memory_limit_;
  /// The size of all sparse tensors so far, once they are dense.
  std::uint64_t expanded_bytes_ = 0;
};

}  // namespace blocq
