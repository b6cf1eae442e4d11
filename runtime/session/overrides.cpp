#include "runtime/session/overrides.h"

#include <algorithm>

#include "base/parallel.h"
#include "runtime/session/model.h"

namespace blocq {

Overrides::Overrides(std::vector<ValueInfo> inputs, Load load)
    : inputs_(std::move(inputs)), load_(std::move(load)) {
  for (const ValueInfo& input : inputs_) names_.insert(input.name);
}

std::shared_ptr<const Model> Overrides::model_for(const Feeds& feeds) const {
  Names fed;
  for (const auto& [name, tensor] : feeds) {
    if (names_.contains(name)) fed.insert(name);
  }
  if (fed.empty()) return nullptr;
  if (std::shared_ptr<const Model> known = promote(fed, nullptr)) return known;
  // Outside the lock, so that a load does not hold up calls of other variants.
  return promote(fed, load_(fed));
}

std::shared_ptr<const Model> Overrides::promote(const Names& fed, std::shared_ptr<const Model> loaded) const {
  // It counts as a call, so that fork() waits until the lock is free.
  const ThreadScope scope(1);
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(variants_, [&](const auto& variant) { return variant.first == fed; });
  if (found != variants_.end()) {
    std::rotate(variants_.begin(), found, found + 1);
  } else if (loaded) {
    if (variants_.size() == kMostVariants) variants_.pop_back();
    variants_.emplace(variants_.begin(), fed, std::move(loaded));
  } else {
    return nullptr;
  }
  return variants_.front().second;
}

std::shared_ptr<const Model> model_for(const Model& loaded, const Feeds& feeds) {
  std::shared_ptr<const Model> variant = loaded.overrides ? loaded.overrides->model_for(feeds) : nullptr;
  return variant ? variant : std::shared_ptr<const Model>(std::shared_ptr<const Model>(), &loaded);
}

}  // namespace blocq
