#pragma once

#include <semaphore.h>

#include <atomic>

#include "base/function_ref.h"

namespace blocq {

/// Where one thread at a time waits for another. It spins briefly, since sleeping and waking take longer than
/// many parallel loops do, and then sleeps.
class Waiter {
 public:
  enum class Spin : bool { KeepingTheCore, YieldingTheCore };

  Waiter() { sem_init(&wake_ups_, 0, 0); }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { sem_destroy(&wake_ups_); }

  /// `ready` reads atomics in sequentially consistent order, and whoever makes it true then calls wake().
  void wait_until(Spin spin, FunctionRef<bool()> ready);
  /// Costs a system call only if the thread sleeps.
  void wake();

 private:
  std::atomic<bool> asleep_ = false;
  sem_t wake_ups_;
};

}  // namespace blocq
