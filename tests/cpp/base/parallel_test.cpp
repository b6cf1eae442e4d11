#include "base/parallel.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "base/text.h"

// A fault here shows as a wait that never ends. The thread sanitizer runs these too.
namespace blocq {
namespace {

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

void wait_for(FunctionRef<bool()> condition) {
  while (!condition()) std::this_thread::yield();
}

/// Runs `action` on a worker, which the caller's part waits for.
void on_a_worker(FunctionRef<void()> action) {
  std::atomic<bool> begun = false;
  parallel_parts(2, [&](int part) {
    if (part == 0) return wait_for([&] { return begun.load(); });
    begun = true;
    action();
  });
}

class Parallel : public testing::Test {
 protected:
  void SetUp() override { alarm(120); }
  void TearDown() override { alarm(0); }
};

TEST_F(Parallel, DoesEachPartOnceForManyCallers) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([caller] {
      std::mt19937 random(caller);
      for (int call = 0; call < 100; ++call) {
        const ThreadScope scope(static_cast<int>(1 + random() % 12));
        for (int loop = 0; loop < 10; ++loop) {
          std::vector<int> visits(random() % 20);
          parallel_parts(std::ssize(visits), [&](int part) {
            ++visits[part];
            if (part == call % 8) std::this_thread::yield();
          });
          ASSERT_EQ(visits, std::vector(visits.size(), 1));
        }
      }
    });
  }
}

TEST_F(Parallel, UsesAsManyThreadsAsAskedFor) {
  for (const int threads : {5, 2, 3}) {
    const ThreadScope scope(threads);
    std::atomic<int> arrived = 0;
    parallel_parts(threads, [&](int /*part*/) {
      ++arrived;
      wait_for([&] { return arrived == threads; });
    });
    std::vector<pid_t> owners(40);
    parallel_parts(std::ssize(owners), [&](int part) { owners[part] = thread_id(); });
    EXPECT_LE(std::set(owners.begin(), owners.end()).size(), threads);
  }
}

std::atomic<bool> held = false;

TEST_F(Parallel, DoesNotWaitForAWorkerThatCannotBegin) {
  const ThreadScope scope(2);
  pthread_t worker{};
  on_a_worker([&] { worker = pthread_self(); });
  const auto previous = std::signal(SIGUSR1, [](int /*signal*/) {
    held = true;
    while (held) {
    }
  });
  pthread_kill(worker, SIGUSR1);
  wait_for([] { return held.load(); });

  std::vector<pid_t> owners(4);
  parallel_parts(4, [&](int part) { owners[part] = thread_id(); });
  EXPECT_EQ(owners, std::vector(4, thread_id()));
  held = false;
  on_a_worker([] {});
  std::signal(SIGUSR1, previous);
}

TEST_F(Parallel, AnIdleWorkerSleepsAndWakesAgain) {
  const ThreadScope scope(2);
  pid_t worker = 0;
  on_a_worker([&] { worker = thread_id(); });
  wait_for([&] {
    std::string status;
    std::getline(std::ifstream(str("/proc/self/task/", worker, "/stat")), status);
    return status.find(") S ") != std::string::npos;
  });
  // Long enough for the caller to fall asleep in its turn.
  pid_t woken = 0;
  on_a_worker([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    woken = thread_id();
  });
  EXPECT_EQ(woken, worker);
}

TEST_F(Parallel, GivesAWorkersExceptionToTheCaller) {
  const ThreadScope scope(2);
  EXPECT_THROW(on_a_worker([] { fail("no good"); }), Error);
  EXPECT_EQ(thread_count(), 2);
  EXPECT_NO_THROW(on_a_worker([] {}));
}

TEST_F(Parallel, RunsAnInnerLoopOnItsOwnThread) {
  const ThreadScope scope(2);
  std::atomic<int> at_home = 0;
  parallel_parts(2, [&](int /*part*/) {
    const pid_t outer = thread_id();
    parallel_parts(3, [&](int /*part*/) { at_home += thread_id() == outer ? 1 : 0; });
  });
  EXPECT_EQ(at_home, 6);
}

TEST_F(Parallel, KeepsWorkersToTheCallersCpus) {
  const auto workers_cpus = [] {
    const ThreadScope scope(2);
    cpu_set_t cpus;
    on_a_worker([&] { sched_getaffinity(0, sizeof cpus, &cpus); });
    return CPU_COUNT(&cpus);
  };
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  EXPECT_EQ(workers_cpus(), CPU_COUNT(&all));
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    EXPECT_EQ(workers_cpus(), 1);
  }).join();
  EXPECT_EQ(workers_cpus(), CPU_COUNT(&all));
}

TEST_F(Parallel, RefusesCallsInAChildForkedBetweenCheckpoints) {
  std::atomic<bool> inside = false;
  const std::jthread caller([&](const std::stop_token& stop) {
    const ThreadScope scope(1);
    inside = true;
    while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  wait_for([&] { return inside.load(); });
  const pid_t child = fork();
  if (child == 0) {
    try {
      const ThreadScope scope(1);
    } catch (const Error& error) {
      _exit(std::string_view(error.what()).starts_with("this process was forked while") ? 0 : 1);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Parallel, RoundsToEvenAndRestoresTheHostsMode) {
  const volatile float tie = 2.5F;
  std::fesetround(FE_UPWARD);
  {
    const ThreadScope scope(2);
    EXPECT_EQ(std::nearbyint(tie), 2);
    on_a_worker([&] { EXPECT_EQ(std::nearbyint(tie), 2); });
  }
  EXPECT_EQ(std::nearbyint(tie), 3);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace blocq
