#include "base/parallel.h"

#include <omp.h>

#include <algorithm>
#include <exception>
#include <mutex>

#include "base/cpu_quota.h"
#include "base/fork.h"

namespace blocq {

ThreadScope::ThreadScope(int threads) : previous_(omp_get_max_threads()) {
  enter_call();
  omp_set_num_threads(threads);
}

ThreadScope::~ThreadScope() {
  omp_set_num_threads(previous_);
  leave_call();
}

int default_thread_count() {
  const int allowed_by_affinity = omp_get_num_procs();
  return std::min(allowed_by_affinity, cpu_quota().value_or(allowed_by_affinity));
}

int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void parallel_parts(int parts, FunctionRef<void(int)> body) {
  if (parts <= 1 || thread_count() == 1) {
    for (int part = 0; part < parts; ++part) body(part);
    return;
  }
  std::exception_ptr error;
  std::mutex error_mutex;
  // The whole team always starts: libgomp ends and respawns threads when a team's size changes.
#pragma omp parallel
  try {
    for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) body(part);
  } catch (...) {
    const std::scoped_lock lock(error_mutex);
    error = std::current_exception();
  }
  if (error) std::rethrow_exception(error);
}

void parallel_for(std::int64_t count, std::int64_t grain,
                  FunctionRef<void(std::int64_t, std::int64_t)> body) {
  if (count <= 0) return;
  const auto parts =
      static_cast<int>(std::clamp<std::int64_t>(count / std::max<std::int64_t>(grain, 1), 1, thread_count()));
  parallel_parts(parts, [&](int part) {
    const Range range = share_of(count, part, parts);
    body(range.begin, range.end);
  });
}

}  // namespace blocq
