#include "base/checkpoint.h"

#include <utility>

#include "base/fork.h"
#include "blocq/cancel.h"

namespace blocq {
namespace {

constinit thread_local const CancelScope* innermost = nullptr;

}  // namespace

CancelScope::CancelScope(std::function<bool()> requested)
    : requested_(std::move(requested)), outer_(std::exchange(innermost, this)) {}

CancelScope::~CancelScope() { innermost = outer_; }

bool CancelScope::requested() const {
  return (requested_ && requested_()) || (outer_ && outer_->requested());
}

void checkpoint() {
  if (!innermost && !fork_is_waiting()) return;
  // The host's code may wait for something that a forking thread holds, such as Python's lock.
  const PausedCall paused;
  if (innermost && innermost->requested()) throw Cancelled();
}

}  // namespace blocq
