#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>

#include "blocq/error.h"

// Enforces Options::memory_limit at run time, for sizes that depend on data and so are unknown to a plan.
namespace blocq {

inline constexpr std::uint64_t kNoMemoryLimit = std::numeric_limits<std::uint64_t>::max();

/// What to charge for each tensor of a long list, apart from its elements: the Tensor object and its shape.
inline constexpr std::uint64_t kTensorHandleBytes = 256;

/// A type of its own, so that code which tries something and ignores its errors can still pass this one on.
class OverMemoryLimit : public Error {
 public:
  using Error::Error;
};

/// Throws an error that gives both numbers if `bytes` is past `limit`.
void require_within_memory_limit(std::uint64_t bytes, std::uint64_t limit);

/// While one lives, its thread's charges may not add up to more than the limit. An inner budget takes the
/// place of an outer one, so kNoMemoryLimit exempts what is not the call's to pay for, such as packed
/// weights.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::uint64_t limit);
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget();

  /// Counts a block that the call uses but did not allocate. Only the largest such block counts.
  void borrow(std::uint64_t bytes);

  /// Null if the thread has none.
  static MemoryBudget* of_this_thread();
  /// Lets a worker's charges count against its caller's budget, until it is given null.
  static void share(MemoryBudget* budget);

 private:
  friend class MemoryCharge;

  std::uint64_t limit_;
  std::uint64_t borrowed_ = 0;
  /// The total of the live charges. They share it because they may outlive the call. The first charge creates
  /// it.
  std::shared_ptr<std::atomic<std::uint64_t>> charged_;
  std::once_flag first_charge_;
  MemoryBudget* outer_;
};

/// Bytes that count against the thread's budget, if it has one, for as long as this lives. allocate() makes
/// one for each block, and an operator for each table that may be as large as a tensor.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(std::uint64_t bytes) { add(bytes); }
  MemoryCharge(MemoryCharge&&) noexcept = default;
  MemoryCharge& operator=(MemoryCharge&&) = delete;
  ~MemoryCharge();

  /// Throws if the budget has no room for them. All additions are made under one budget.
  void add(std::uint64_t bytes);

 private:
  std::shared_ptr<std::atomic<std::uint64_t>> total_;
  std::uint64_t bytes_ = 0;
};

}  // namespace blocq
