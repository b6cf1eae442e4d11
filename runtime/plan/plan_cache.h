#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/plan/plan.h"

namespace blocq {

/// The most recently used plans of one segment, by input shapes. Thread-safe.
class PlanCache {
 public:
  static constexpr std::size_t kCapacity = 64;
  static constexpr std::size_t kMostFoldedBytes = 64 << 20;

  /// Plans outside the lock, so that a new shape does not hold up calls with known ones.
  std::shared_ptr<const Plan> get(std::span<const Tensor> inputs,
                                  FunctionRef<std::shared_ptr<const Plan>()> make) {
    std::unique_lock lock(mutex_);
    if (promote(inputs)) return plans_.front();
    lock.unlock();
    std::shared_ptr<const Plan> plan = make();
    lock.lock();
    if (!promote(inputs)) {
      plans_.insert(plans_.begin(), std::move(plan));
      while (plans_.size() > kCapacity || (plans_.size() > 1 && folded_bytes() > kMostFoldedBytes))
        plans_.pop_back();
    }
    return plans_.front();
  }

  std::size_t size() {
    const std::scoped_lock lock(mutex_);
    return plans_.size();
  }

 private:
  std::size_t folded_bytes() const {
    std::size_t bytes = 0;
    for (const std::shared_ptr<const Plan>& plan : plans_) bytes += plan->folded_bytes;
    return bytes;
  }

  /// Moves the plan for these shapes to the front, if there is one.
  bool promote(std::span<const Tensor> inputs) {
    const auto found = std::ranges::find_if(
        plans_, [&](const std::shared_ptr<const Plan>& plan) { return plan->serves(inputs); });
    if (found == plans_.end()) return false;
    std::rotate(plans_.begin(), found, found + 1);
    return true;
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;
};

}  // namespace blocq
