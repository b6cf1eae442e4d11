#pragma once

#include <cstdint>

#include "base/function_ref.h"

// The one thread pool: OpenMP's, shared with oneDNN.
namespace blocq {

/// Follows CPU affinity and the cgroup quota.
int default_thread_count();

/// Sets the calling thread's OpenMP thread count, and restores it afterwards. Every call into the library
/// holds one, so that fork() can wait until no lock is held. Throws in a child that was forked without that.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int previous_;
};

/// The number of threads that a parallel loop started here may use.
int thread_count();

/// Calls `body(part)` for each part in [0, parts). Part i goes to the same thread every time, which keeps
/// its data in that core's cache. If bodies throw, the caller gets one of the exceptions.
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
