#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include <chrono>

#include "blocq/cancel.h"

// Work without Python's global lock, which Ctrl-C can cancel and the interpreter's exit can outlive.
namespace blocq::python {

/// Makes the process's exit cancel the calls of daemon threads and wait for them, since they use libraries
/// that are about to be torn down.
void end_calls_at_exit();

[[noreturn]] void sleep_forever();

/// An exiting Python ends a daemon thread that asks for the lock by unwinding its stack, which aborts in C++
/// frames. Inside `action`, such a thread sleeps instead, as all do from Python 3.14 on.
template <class Action>
auto surviving_exit(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    sleep_forever();
  }
}

class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  /// Whether Python exits, or a signal handler has raised an exception.
  bool should_cancel();

  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
  /// Python reports a signal once, but a pass that tries something out may ignore the first error.
  bool handler_raised_ = false;
  CancelScope cancel_scope_{[this] { return should_cancel(); }};
  PyThreadState* thread_;
};

template <class Work>
auto without_gil(const Work& work) {
  try {
    const ReleasedGil released;
    return work();
  } catch (const Cancelled&) {
    if (PyErr_Occurred()) throw nanobind::python_error();
    throw;
  }
}

}  // namespace blocq::python
