#pragma once

// Makes fork() safe. It waits for the calls in progress, so that the child inherits no held lock, and it ends
// the forking thread's OpenMP team, which the child would otherwise wait for forever.
namespace blocq {

/// Calls may nest. Throws in a child whose parent was still inside a call when it forked.
void enter_call();
void leave_call() noexcept;

}  // namespace blocq
