#include "base/parallel.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/fork.h"
#include "base/machine.h"
#include "base/memory_budget.h"
#include "base/shared_loop.h"
#include "base/thread_pool.h"
#include "blocq/host_threads.h"

namespace blocq {
namespace {

/// The host's threads, if this thread's calls use them in place of the pool.
constinit thread_local const HostThreads* host_threads = nullptr;
constinit thread_local bool in_host_loop = false;

/// While a host's thread does a task, gives it the default floating-point environment and the caller's memory
/// budget, as the pool's workers have.
class HostWorkerScope {
 public:
  explicit HostWorkerScope(MemoryBudget* budget) {
    std::fegetenv(&previous_environment_);
    std::fesetenv(FE_DFL_ENV);
    MemoryBudget::share(budget);
  }
  HostWorkerScope(const HostWorkerScope&) = delete;
  HostWorkerScope& operator=(const HostWorkerScope&) = delete;
  ~HostWorkerScope() {
    MemoryBudget::share(nullptr);
    std::fesetenv(&previous_environment_);
  }

 private:
  std::fenv_t previous_environment_;
};

void run_on_host(int parts, FunctionRef<void(int)> body) {
  const int tasks = std::min(thread_count(), parts);
  SharedLoop loop(parts, tasks, body);
  const auto do_task = [&, caller = std::this_thread::get_id(),
                        budget = MemoryBudget::of_this_thread()](int task) noexcept {
    if (std::this_thread::get_id() == caller) return loop.do_share(task);
    const HostWorkerScope scope(budget);
    loop.do_share(task);
  };
  in_host_loop = true;
  host_threads->run(tasks, std::cref(do_task));
  in_host_loop = false;
  loop.rethrow_error();
}

}  // namespace

HostThreads::HostThreads() : outer_(std::exchange(host_threads, this)) {}

HostThreads::~HostThreads() { host_threads = outer_; }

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
  return team.running() || in_host_loop ? 1 : std::max(team.threads(), 1);
}

void parallel_parts(int parts, FunctionRef<void(int)> body) {
  if (parts > 1 && thread_count() > 1)
    return host_threads ? run_on_host(parts, body) : Team::of_this_thread().run(parts, body);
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
