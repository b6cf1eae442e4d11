#pragma once

#include "base/function_ref.h"

// The process's one pool of workers. It is Blocq's own because a call must not wait for a thread that has not
// begun, must go on if none can start, and must work after fork(), and no common library's pool does all
// that.
namespace blocq {

class Worker;

/// A calling thread, and the workers that it has borrowed. It keeps them until its call ends, so that each
/// part of a loop finds the last loop's results in its own core's cache.
class Team {
 public:
  static Team& of_this_thread() noexcept;
  /// For the child of a fork(), which has none of the parent's other threads.
  static void forget_workers() noexcept;

  /// The most threads that the call may use, the caller's included. 0 outside a call.
  int threads() const { return threads_; }
  /// 0 gives the workers back.
  void set_threads(int threads) noexcept;
  /// Whether run() is in progress.
  bool running() const { return running_; }

  /// As parallel_parts().
  void run(int parts, FunctionRef<void(int)> body);

 private:
  void resize(int workers) noexcept;

  int threads_ = 0;
  Worker* first_worker_ = nullptr;
  int workers_ = 0;
  bool running_ = false;
  /// Whether a thread failed to start in this call, which then does not try again.
  bool start_failed_ = false;
};

}  // namespace blocq
