#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"
#include "base/memory.h"
#include "base/waiter.h"

namespace blocq {

/// A thread that takes one task at a time from the caller who has borrowed it. It never ends, so a Worker is
/// never destroyed.
class alignas(kCacheLine) Worker {
 public:
  /// Must not throw.
  using Task = FunctionRef<void(int)>;

  /// Null if the system has no thread or no memory for it.
  static Worker* start() noexcept;

  /// The worker calls `task(argument)` if it claims the offer before withdraw() does.
  void offer(const Task& task, int argument);
  /// Returns whether the worker had not begun, so that the task is the caller's to do.
  bool withdraw();
  /// Returns once the worker no longer uses a task that it claimed.
  void wait();

  void keep_to(const cpu_set_t& cpus);

  /// The link of an intrusive list, so that moving a worker between lists never allocates.
  Worker* next = nullptr;

 private:
  enum class State : std::uint8_t { Idle, Offered, Working };

  Worker() = default;
  [[noreturn]] void serve();

  pthread_t thread_{};
  cpu_set_t cpus_{};

  // All that passes between the two threads for a task lies in one cache line.
  alignas(kCacheLine) std::atomic<State> state_ = State::Idle;
  int argument_ = 0;
  const Task* task_ = nullptr;

  alignas(kCacheLine) Waiter for_offer_;
  alignas(kCacheLine) Waiter for_end_;
};

}  // namespace blocq
