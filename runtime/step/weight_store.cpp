#include "runtime/step/weight_store.h"

#include <cstdint>

#include "base/text.h"

namespace blocq {
namespace {

std::string key_of(std::initializer_list<const Tensor*> sources, const std::string& form) {
  std::string key;
  for (const Tensor* source : sources) {
    key += str(reinterpret_cast<std::uintptr_t>(source->data()), source->type(), source->shape());
  }
  return key + form;
}

}  // namespace

bool WeightStore::contains(std::initializer_list<const Tensor*> sources, const std::string& form) const {
  const std::scoped_lock lock(mutex_);
  return entries_.contains(key_of(sources, form));
}

std::shared_ptr<const void> WeightStore::get_erased(std::initializer_list<const Tensor*> sources,
                                                    const std::string& form,
                                                    FunctionRef<std::shared_ptr<const void>()> make) {
  std::string key = key_of(sources, form);
  // Held while packing, so that callers who want the same form wait for it instead of packing it twice.
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second.form;
  Entry entry{{}, make()};
  for (const Tensor* source : sources) entry.sources.push_back(*source);
  return entries_.emplace(std::move(key), std::move(entry)).first->second.form;
}

}  // namespace blocq
