#include "base/memory_budget.h"

#include <utility>

#include "base/text.h"

namespace blocq {
namespace {

constinit thread_local MemoryBudget* current = nullptr;

}  // namespace

void require_within_memory_limit(std::uint64_t bytes, std::uint64_t limit) {
  if (bytes > limit) fail("out of memory: it needs ", bytes, " bytes, and memory_limit is ", limit);
}

MemoryBudget::MemoryBudget(std::uint64_t limit) : limit_(limit), outer_(std::exchange(current, this)) {}

MemoryBudget::~MemoryBudget() { current = outer_; }

void MemoryBudget::set_borrowed(std::uint64_t bytes) {
  require_within_memory_limit(bytes + (charged_ ? charged_->load() : 0), limit_);
  borrowed_ = bytes;
}

void MemoryCharge::add(std::uint64_t bytes) {
  if (!current || current->limit_ == kNoMemoryLimit) return;
  if (!current->charged_) current->charged_ = std::make_shared<std::atomic<std::uint64_t>>(0);
  const std::uint64_t in_use = current->borrowed_ + *current->charged_;
  if (bytes > current->limit_ - in_use) {
    fail("out of memory: it needs ", bytes, " bytes beside the ", in_use, " in use, and memory_limit is ",
         current->limit_);
  }
  total_ = current->charged_;
  *total_ += bytes;
  bytes_ += bytes;
}

MemoryCharge::~MemoryCharge() {
  if (total_) *total_ -= bytes_;
}

}  // namespace blocq
