#include "runtime/step/packed_weight.h"

#include <cstdint>

#include "base/memory.h"
#include "base/text.h"

namespace blocq {
namespace {

std::string key_of(const Tensor& zero_point, const std::string& name) {
  return str(reinterpret_cast<std::uintptr_t>(zero_point.data()), zero_point.shape(), name);
}

Tensor aligned(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % kCacheLine == 0 ? tensor : tensor.clone();
}

}  // namespace

PackedWeight::PackedWeight(const Tensor& stored, std::optional<Packing> packing)
    : packing_(std::move(packing)), held_(std::make_shared<const Tensor>(aligned(stored))), stored_(held_) {}

Tensor PackedWeight::stored() const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Tensor> tensor = stored_.lock();
  if (!tensor)
    stored_ = tensor =
        std::make_shared<const Tensor>(packing_ ? pack(rebuild_(), packing_->layout) : rebuild_());
  return Tensor::view(tensor->type(), tensor->shape(), tensor->data(), tensor);
}

Tensor PackedWeight::logical() const {
  const std::scoped_lock lock(mutex_);
  // The strong reference keeps the tensor alive for the calls of stored() below.
  const std::shared_ptr<const Tensor> tensor = stored_.lock();
  if (!tensor) return rebuild_();
  return packing_ ? crop(unpack(stored(), *packing_), packing_->logical_shape) : stored();
}

void PackedWeight::hand_over(std::function<Tensor()> rebuild) {
  const std::scoped_lock lock(mutex_);
  if (!held_) return;
  rebuild_ = std::move(rebuild);
  held_.reset();
}

bool PackedWeight::has_form(const Tensor& zero_point, const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return forms_.contains(key_of(zero_point, name));
}

std::shared_ptr<const void> PackedWeight::erased_form(const Tensor& zero_point, const std::string& name,
                                                      FunctionRef<std::shared_ptr<const void>()> make) {
  std::string key = key_of(zero_point, name);
  // Held while packing, so that callers who want the same form wait for it instead of packing it twice.
  const std::scoped_lock lock(mutex_);
  if (const auto found = forms_.find(key); found != forms_.end()) return found->second;
  return forms_.emplace(std::move(key), make()).first->second;
}

}  // namespace blocq
