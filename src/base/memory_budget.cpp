#include "base/memory_budget.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace blocq {
namespace {

constinit thread_local MemoryBudget* current = nullptr;

}  // namespace

void require_within_memory_limit(std::uint64_t bytes, std::uint64_t limit) {
  if (bytes > limit)
    throw OverMemoryLimit(str("out of memory: it needs ", bytes, " bytes, and memory_limit is ", limit));
}

MemoryBudget::MemoryBudget(std::uint64_t limit) : limit_(limit), outer_(std::exchange(current, this)) {}

MemoryBudget::~MemoryBudget() { current = outer_; }

void MemoryBudget::borrow(std::uint64_t bytes) {
  borrowed_ = std::max(borrowed_, bytes);
  require_within_memory_limit(borrowed_ + (charged_ ? charged_->load() : 0), limit_);
}

MemoryBudget* MemoryBudget::of_this_thread() { return current; }

void MemoryBudget::share(MemoryBudget* budget) { current = budget; }

void MemoryCharge::add(std::uint64_t bytes) {
  if (!current || current->limit_ == kNoMemoryLimit) return;
  std::call_once(current->first_charge_,
                 [] { current->charged_ = std::make_shared<std::atomic<std::uint64_t>>(0); });
  std::atomic<std::uint64_t>& charged = *current->charged_;
  std::uint64_t before = charged;
  do {
    const std::uint64_t in_use = current->borrowed_ + before;
    if (bytes > current->limit_ - in_use) {
      throw OverMemoryLimit(str("out of memory: it needs ", bytes, " bytes beside the ", in_use,
                                " in use, and memory_limit is ", current->limit_));
    }
  } while (!charged.compare_exchange_weak(before, before + bytes));
  total_ = current->charged_;
  bytes_ += bytes;
}

MemoryCharge::~MemoryCharge() {
  if (total_) *total_ -= bytes_;
}

}  // namespace blocq
