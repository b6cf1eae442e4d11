#pragma once

#include <cfenv>
#include <cstdint>

#include "base/function_ref.h"

// Parallel loops, on the pool that Blocq's kernels and oneDNN share.
namespace blocq {

/// Follows the calling thread's CPU affinity and the cgroup quota.
int default_thread_count();

/// Every call into the library holds one. It sets the number of threads that loops may use, and the default
/// floating-point environment (ties to even, subnormals kept), and restores both afterwards. It also lets
/// fork() wait until no lock is held, and throws in a child that was forked during a call.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int previous_threads_;
  std::fenv_t previous_environment_;
};

/// The number of threads that a parallel loop started here may use: 1 outside a call, and inside a loop.
int thread_count();

/// Calls `body(part)` for each part in [0, parts), on whichever threads are at hand, so parts must not wait
/// for each other. On a quiet machine part i goes to the same thread every time, which keeps its data in that
/// core's cache. If bodies throw, the caller gets one of the exceptions.
void parallel_parts(int parts, FunctionRef<void(int)> body);

/// Splits [0, count) into at most one range per thread, none shorter than `grain`, and calls
/// `body(begin, end)` on each. A grain should be worth a few microseconds.
void parallel_for(std::int64_t count, std::int64_t grain, FunctionRef<void(std::int64_t, std::int64_t)> body);

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

/// Part `part` of [0, count) cut into `parts` nearly equal ranges.
constexpr Range share_of(std::int64_t count, std::int64_t part, std::int64_t parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace blocq
