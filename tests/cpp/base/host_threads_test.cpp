#include "blocq/host_threads.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <thread>
#include <vector>

#include "base/parallel.h"

namespace blocq {
namespace {

/// Runs task 0 itself, and each other on a new thread that rounds upward.
class NewThreads final : public HostThreads {
 public:
  void run(int count, const std::function<void(int)>& task) const noexcept override {
    tasks += count;
    std::vector<std::jthread> threads;
    for (int index = 1; index < count; ++index) {
      threads.emplace_back([&, index] {
        std::fesetround(FE_UPWARD);
        task(index);
        EXPECT_EQ(std::fegetround(), FE_UPWARD);
      });
    }
    task(0);
  }

  mutable int tasks = 0;
};

TEST(HostThreads, RunEachPartOnceAsThePoolWould) {
  const NewThreads host;
  const ThreadScope scope(3);
  std::vector<std::atomic<int>> runs(7);
  parallel_parts(7, [&](int part) {
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    EXPECT_EQ(thread_count(), 1);
    parallel_parts(2, [&](int /*inner*/) { ++runs[part]; });
  });
  EXPECT_THAT(std::vector<int>(runs.begin(), runs.end()), testing::Each(2));
  EXPECT_EQ(host.tasks, 3);
  EXPECT_EQ(thread_count(), 3);
}

TEST(HostThreads, HandAnErrorToTheCaller) {
  const NewThreads host;
  const ThreadScope scope(2);
  const auto second_fails = [](int part) {
    if (part == 1) throw Error("part 1");
  };
  EXPECT_THROW(parallel_parts(2, second_fails), Error);
  EXPECT_EQ(thread_count(), 2);
}

TEST(HostThreads, ServeOnlyWhileTheyLive) {
  const NewThreads outer;
  const ThreadScope scope(2);
  {
    const NewThreads inner;
    parallel_parts(2, [](int /*part*/) {});
    EXPECT_EQ(inner.tasks, 2);
  }
  parallel_parts(2, [](int /*part*/) {});
  EXPECT_EQ(outer.tasks, 2);
}

}  // namespace
}  // namespace blocq
