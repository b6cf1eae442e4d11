#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "base/text.h"
#include "base/thread_pool.h"

namespace blocq {
namespace {

// The wait is bounded because a step may be long, or a call may need something that the forking thread holds.
constexpr std::chrono::seconds kLongestWait{2};

std::atomic<int> active_calls = 0;
thread_local int call_depth = 0;

// Both are set from before a fork until after it. New calls see the flag and queue on the mutex.
std::atomic<bool> forking = false;
std::mutex fork_mutex;

bool idle_at_fork = true;
bool forked_during_call = false;

bool wait_until_idle() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (active_calls > 0) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

void before_fork() {
  fork_mutex.lock();
  forking = true;
  idle_at_fork = call_depth == 0 && wait_until_idle();
}

void after_fork() {
  forking = false;
  fork_mutex.unlock();
}

void after_fork_in_child() {
  forked_during_call = forked_during_call || !idle_at_fork;
  active_calls = call_depth > 0 ? 1 : 0;
  Team::forget_workers();
  after_fork();
}

void count_call() noexcept {
  ++active_calls;
  while (forking) {
    --active_calls;
    const std::scoped_lock wait_for_fork(fork_mutex);
    ++active_calls;
  }
}

[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, after_fork, after_fork_in_child);

}  // namespace

void enter_call() {
  if (forked_during_call) {
    fail(
        "this process was forked while its parent was inside a Blocq call, so Blocq cannot run in it; "
        "fork between calls, or spawn the process instead");
  }
  if (call_depth++ == 0) count_call();
}

void leave_call() noexcept {
  if (--call_depth == 0) --active_calls;
}

bool fork_is_waiting() noexcept { return forking; }

PausedCall::PausedCall() noexcept : depth_(std::exchange(call_depth, 0)) {
  if (depth_ > 0) --active_calls;
}

PausedCall::~PausedCall() {
  call_depth = depth_;
  if (depth_ > 0) count_call();
}

}  // namespace blocq
