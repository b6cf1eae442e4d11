#pragma once

namespace blocq {

/// Call this between two pieces of a call's work, with no lock held. It lets a fork() on another thread go
/// ahead, and throws Cancelled if a CancelScope asks for that. Code that catches Error must rethrow
/// Cancelled.
void checkpoint();

}  // namespace blocq
