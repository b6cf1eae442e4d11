#pragma once

namespace blocq {

/// A place between two pieces of a call's work, where it holds no lock. Lets a fork() on another thread go
/// ahead, and throws Cancelled if a CancelScope asks for that. Whoever catches an Error lets that one pass.
void checkpoint();

}  // namespace blocq
