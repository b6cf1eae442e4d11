#pragma once

#include <cstdint>
#include <utility>

#include "base/memory.h"
#include "runtime/step/step.h"

namespace blocq {

/// Hands out the parts of a step's scratch, each aligned to a cache line.
class ScratchPlan {
 public:
  /// Both return the part's offset. `slack` is a number of extra elements, for vector loads that pass the
  /// end.
  std::size_t reserve(DType type, const Shape& shape, std::int64_t slack = 0) {
    return reserve_bytes((element_count(shape) + slack) * element_size(type));
  }
  std::size_t reserve_bytes(std::size_t bytes) {
    return std::exchange(size_, size_ + round_up(bytes, kCacheLine));
  }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

template <class T>
T* scratch_at(const StepArguments& arguments, std::size_t offset) {
  return reinterpret_cast<T*>(arguments.scratch + offset);
}

}  // namespace blocq
