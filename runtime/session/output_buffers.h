#pragma once

#include <vector>

#include "blocq/session.h"

namespace blocq {

/// The memory that a caller brought for some outputs of one call.
class GivenBuffers {
 public:
  /// Throws if a buffer names no output, or overlaps another. Both arguments must outlive this.
  GivenBuffers(const std::vector<ValueInfo>& declared, const OutputBuffers& buffers);

  /// The buffer for output `index`, or an undefined tensor. Throws if it has another type or shape.
  Tensor find(std::size_t index, DType type, const Shape& shape) const;

 private:
  const std::vector<ValueInfo>& declared_;
  const OutputBuffers& buffers_;
};

}  // namespace blocq
