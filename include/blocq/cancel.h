#pragma once

#include <functional>

#include "blocq/error.h"

namespace blocq {

/// While one lives, every Blocq call on its thread asks `requested` between steps and between the turns of a
/// loop, and throws Cancelled once the answer is true. Scopes may nest, and any of them can cancel.
///
///     const CancelScope scope([&] { return token.stop_requested(); });
///     session.run(feeds);
class BLOCQ_API CancelScope {
 public:
  /// `requested` is called on this thread, often, and must not throw.
  explicit CancelScope(std::function<bool()> requested);
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

  /// Asks this scope and those around it.
  bool requested() const;

 private:
  std::function<bool()> requested_;
  const CancelScope* outer_;
};

}  // namespace blocq
