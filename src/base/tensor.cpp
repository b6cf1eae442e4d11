#include "blocq/tensor.h"

#include <cstring>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

namespace blocq {

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += str(text.empty() ? "" : ", ", size);
  return str('[', text, ']');
}

std::string to_string(const std::vector<Dim>& shape) {
  std::string text;
  for (const Dim& dim : shape) {
    if (!text.empty()) text += ", ";
    text += dim.known() ? str(dim.size) : dim.symbol.empty() ? "?" : printable(dim.symbol);
  }
  return str('[', text, ']');
}

std::int64_t element_count(const Shape& shape) {
  if (std::ssize(shape) > limits::kMaxRank)
    fail("rank ", shape.size(), " is past the limit of ", limits::kMaxRank);
  // An empty tensor's other dimensions are bounded too, so that no stride or partial product overflows.
  std::int64_t nonzero_product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail("shape ", shape, " has a negative dimension");
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(nonzero_product, size, &nonzero_product) ||
               nonzero_product > limits::kMaxElements) {
      fail("shape ", shape, " is past the limit of ", limits::kMaxElements, " elements");
    }
  }
  return empty ? 0 : nonzero_product;
}

Tensor::Tensor(DType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  std::shared_ptr<std::byte> memory = allocate(byte_size());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor Tensor::zeros(DType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::view(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape ", shape_, " to ", shape);
  return view(type_, std::move(shape), data_, owner_);
}

Tensor Tensor::clone() const { return defined() ? copy_to_tensor(type_, shape_, data_, size_) : Tensor(); }

void Tensor::rebind(const void* data) {
  data_ = const_cast<void*>(data);
  owner_.reset();
}

}  // namespace blocq
