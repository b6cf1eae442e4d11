#pragma once

#include <functional>

#include "blocq/error.h"

namespace blocq {

/// While one lives, the calls that its thread makes run their parallel loops on a host's threads, and not on
/// Blocq's pool. It is for a host whose own work alternates with Blocq's: two pools would spin against each
/// other. Options::threads still bounds the number of tasks in a loop.
class BLOCQ_API HostThreads {
 public:
  HostThreads(const HostThreads&) = delete;
  HostThreads& operator=(const HostThreads&) = delete;

  /// Calls `task` once for each number in [0, count), on any threads, and returns when all are done. Tasks do
  /// not throw or wait for each other.
  virtual void run(int count, const std::function<void(int)>& task) const noexcept = 0;

 protected:
  HostThreads();
  virtual ~HostThreads();

 private:
  const HostThreads* outer_;
};

}  // namespace blocq
