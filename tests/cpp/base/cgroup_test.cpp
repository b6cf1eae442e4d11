#include "base/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace blocq {
namespace {

namespace fs = std::filesystem;

constexpr const char* kV2Mount =
    "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

// A made-up /proc and /sys.
class Cgroup : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& path, const std::string& content) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << content;
  }

  std::optional<std::int64_t> quota() const { return cpu_quota(root_); }
  std::optional<std::int64_t> memory() const { return memory_quota(root_); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / ("blocq-cgroup-" + std::to_string(getpid()));
};

TEST_F(Cgroup, IsAbsentWithoutCgroups) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(Cgroup, V2RoundsDownToAtLeastOne) {
  write("proc/self/mountinfo", kV2Mount);
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 2);
  write("sys/fs/cgroup/cpu.max", "20000 100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST_F(Cgroup, V2TakesTheTightestAncestor) {
  write("proc/self/mountinfo", kV2Mount);
  write("proc/self/cgroup", "0::/pods/a:b/main\n");
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/a:b/cpu.max", "300000 100000\n");
  write("sys/fs/cgroup/pods/a:b/main/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Cgroup, V1FindsAContainersGroupAtItsMountPoint) {
  write("proc/self/mountinfo",
        "39 36 0:35 /docker/1f /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "37 36 0:33 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "3:cpuset:/elsewhere\n2:cpu,cpuacct:/docker/1f\n0::/\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(quota(), 4);
}

TEST_F(Cgroup, V2MemoryIsTheTightestAncestors) {
  write("proc/self/mountinfo", kV2Mount);
  write("proc/self/cgroup", "0::/pods/main\n");
  write("sys/fs/cgroup/pods/main/memory.max", "max\n");
  EXPECT_EQ(memory(), std::nullopt);
  write("sys/fs/cgroup/pods/memory.max", "6000000000\n");
  EXPECT_EQ(memory(), 6'000'000'000);
}

TEST_F(Cgroup, V1MemoryHasAHierarchyOfItsOwn) {
  write("proc/self/mountinfo",
        "37 36 0:33 / /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n"
        "38 36 0:34 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  write("proc/self/cgroup", "2:cpu:/other\n1:memory:/job\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(memory(), 5000);
}

}  // namespace
}  // namespace blocq
