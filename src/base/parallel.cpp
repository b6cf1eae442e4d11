#include "base/parallel.h"

#include <algorithm>

#include "base/fork.h"
#include "base/machine.h"
#include "base/thread_pool.h"

namespace blocq {

ThreadScope::ThreadScope(int threads) : previous_threads_(Team::of_this_thread().threads()) {
  enter_call();
  Team::of_this_thread().set_threads(threads);
  std::fegetenv(&previous_environment_);
  std::fesetenv(FE_DFL_ENV);
}

ThreadScope::~ThreadScope() {
  std::fesetenv(&previous_environment_);
  Team::of_this_thread().set_threads(previous_threads_);
  leave_call();
}

int default_thread_count() { return usable_cpus(0); }

int thread_count() {
  const Team& team = Team::of_this_thread();
  return team.running() ? 1 : std::max(team.threads(), 1);
}

void parallel_parts(int parts, FunctionRef<void(int)> body) {
  if (parts > 1 && thread_count() > 1) return Team::of_this_thread().run(parts, body);
  for (int part = 0; part < parts; ++part) body(part);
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
