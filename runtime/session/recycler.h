#pragma once

#include <memory>

#include "blocq/tensor.h"

namespace blocq {

/// Makes outputs in the memory of earlier ones that the caller has dropped. A decoder's are a little larger
/// in each call, so the heap would take each from the system anew, and their pages' first use would cost more
/// than filling them. Thread-safe, and its tensors may outlive it.
class Recycler {
 public:
  Recycler();
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  Tensor make(DType type, const Shape& shape) const;

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace blocq
