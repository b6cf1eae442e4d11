#pragma once

#include <atomic>
#include <exception>

#include "base/parallel.h"

namespace blocq {

/// A parallel loop whose parts are divided evenly among `members` threads. It keeps the first exception for
/// the caller.
class SharedLoop {
 public:
  SharedLoop(int parts, int members, FunctionRef<void(int)> body)
      : parts_(parts), members_(members), body_(body) {}

  void do_share(int member) noexcept {
    try {
      const Range share = share_of(parts_, member, members_);
      for (auto part = static_cast<int>(share.begin); part < share.end; ++part) body_(part);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  /// Call this after all shares are done.
  void rethrow_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  int parts_;
  int members_;
  FunctionRef<void(int)> body_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

}  // namespace blocq
