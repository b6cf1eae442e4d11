#include "base/thread_pool.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>

#include "base/machine.h"
#include "base/memory_budget.h"
#include "base/parallel.h"
#include "base/shared_loop.h"
#include "base/worker.h"

namespace blocq {
namespace {

struct Pool {
  /// Team::threads() of all calls in progress, added up.
  std::atomic<int> wanted_threads = 0;
  /// The CPUs that the process may use. 0 until capacity() first asks.
  std::atomic<int> cpus = 0;

  std::mutex mutex;
  Worker* first_free = nullptr;
  int started = 0;
};

constinit Pool pool;

/// The threads that may work at once, callers included: one per CPU, unless this call asks for more.
int capacity(int threads) {
  if (pool.cpus == 0) pool.cpus = usable_cpus(getpid());
  return std::max<int>(pool.cpus, threads);
}

/// The threads that a call gets. If concurrent calls ask for more than the capacity, each gets less in
/// proportion.
int fair_share(int threads) {
  return std::max(threads * capacity(threads) / std::max<int>(pool.wanted_threads, capacity(threads)), 1);
}

}  // namespace

Team& Team::of_this_thread() noexcept {
  constinit thread_local Team team;
  return team;
}

void Team::forget_workers() noexcept {
  std::construct_at(&pool);
  Team& team = of_this_thread();
  team.first_worker_ = nullptr;
  team.workers_ = 0;
  pool.wanted_threads = team.threads_;
}

void Team::set_threads(int threads) noexcept {
  if (threads == threads_) return;
  pool.wanted_threads += threads - threads_;
  threads_ = threads;
  if (threads > 0) return;
  resize(0);
  start_failed_ = false;
}

void Team::resize(int workers) noexcept {
  if (workers == workers_) return;
  // Workers run where their caller may, which keeps a call that is pinned to one socket there.
  cpu_set_t cpus;
  const bool has_cpus = workers > workers_ && sched_getaffinity(0, sizeof cpus, &cpus) == 0;
  const auto move_first = [](Worker*& from, Worker*& to) {
    Worker* const worker = from;
    from = worker->next;
    worker->next = to;
    to = worker;
  };

  const std::scoped_lock lock(pool.mutex);
  for (; workers_ > workers; --workers_) move_first(first_worker_, pool.first_free);
  for (; workers_ < workers; ++workers_) {
    if (!pool.first_free) {
      if (start_failed_ || pool.started >= capacity(threads_) - 1) return;
      pool.first_free = Worker::start();
      start_failed_ = !pool.first_free;
      if (start_failed_) return;
      ++pool.started;
    }
    move_first(pool.first_free, first_worker_);
    if (has_cpus) first_worker_->keep_to(cpus);
  }
}

void Team::run(int parts, FunctionRef<void(int)> body) {
  // A loop with few parts borrows no more workers than it can use, but keeps those that the team has already.
  resize(std::min(fair_share(threads_) - 1, std::max(workers_, parts - 1)));
  const int members = std::min(workers_ + 1, parts);

  SharedLoop loop(parts, members, body);
  const auto do_share_on_worker = [&, budget = MemoryBudget::of_this_thread()](int member) noexcept {
    MemoryBudget::share(budget);
    loop.do_share(member);
    MemoryBudget::share(nullptr);
  };
  const Worker::Task task = do_share_on_worker;
  const auto for_each_worker = [&](const auto& visit) {
    Worker* worker = first_worker_;
    for (int member = 1; member < members; ++member, worker = worker->next) visit(*worker, member);
  };

  running_ = true;
  for_each_worker([&](Worker& worker, int member) { worker.offer(task, member); });
  loop.do_share(0);
  for_each_worker([&](Worker& worker, int member) {
    if (worker.withdraw()) loop.do_share(member);
  });
  for_each_worker([](Worker& worker, int /*member*/) { worker.wait(); });
  running_ = false;
  loop.rethrow_error();
}

}  // namespace blocq
