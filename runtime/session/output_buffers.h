#pragma once

#include "blocq/session.h"
#include "runtime/session/model.h"

namespace blocq {

/// The memory that a caller brought for some outputs of one call.
class GivenBuffers {
 public:
  /// Throws if a buffer names no output, or overlaps another. Both arguments must outlive this.
  GivenBuffers(const Model& model, const OutputBuffers& buffers);

  /// The buffer for output `index`, or an undefined tensor. Throws if it has another type or shape.
  Tensor find(std::size_t index, DType type, const Shape& shape) const;
  /// That buffer, or else new memory.
  Tensor find_or_make(std::size_t index, DType type, const Shape& shape) const;

 private:
  const Model& model_;
  const OutputBuffers& buffers_;
};

}  // namespace blocq
