#pragma once

// Makes fork() safe. A fork waits, for a limited time, until each call in progress has ended or paused, so
// that the child inherits no held lock. The child gets an empty pool of workers.
namespace blocq {

/// Calls may nest. Throws in a child whose parent was still inside a call when it forked.
void enter_call();
void leave_call() noexcept;

/// While one lives, this thread holds none of Blocq's locks, so fork() need not wait for its call.
class PausedCall {
 public:
  PausedCall() noexcept;
  PausedCall(const PausedCall&) = delete;
  PausedCall& operator=(const PausedCall&) = delete;
  ~PausedCall();

 private:
  int depth_;
};

/// Whether another thread waits in fork() for calls to end or pause.
bool fork_is_waiting() noexcept;

}  // namespace blocq
