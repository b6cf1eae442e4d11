#include "gil.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace blocq::python {
namespace {

using Clock = std::chrono::steady_clock;

// Looking for signals takes the lock, which a busy thread may keep for 5 ms.
constexpr std::chrono::milliseconds kBetweenSignalChecks{100};
// Bounded, because a load may wait for a pipe that never ends.
constexpr std::chrono::seconds kLongestWaitAtExit{10};

std::atomic<int> calls_in_progress = 0;
std::atomic<bool> exiting = false;

void cancel_calls_and_wait() {
  exiting = true;
  const Clock::time_point deadline = Clock::now() + kLongestWaitAtExit;
  while (calls_in_progress > 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

void end_calls_at_exit() {
  // This runs once no other thread can get the lock, and so none can begin another call.
  Py_AtExit(cancel_calls_and_wait);
  pthread_atfork(nullptr, nullptr, [] { calls_in_progress = 0; });
}

void sleep_forever() {
  while (true) pause();
}

ReleasedGil::ReleasedGil() {
  ++calls_in_progress;
  thread_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  --calls_in_progress;
  surviving_exit([&] { PyEval_RestoreThread(thread_); });
}

bool ReleasedGil::should_cancel() {
  if (exiting || handler_raised_) return true;
  const Clock::time_point now = Clock::now();
  if (now - last_check_ < kBetweenSignalChecks) return false;
  last_check_ = now;
  // Python runs signal handlers on no other thread.
  if (!is_main_thread()) return false;
  surviving_exit([&] { PyEval_RestoreThread(thread_); });
  handler_raised_ = PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  return handler_raised_;
}

}  // namespace blocq::python
