#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/cgroup.h"
#include "base/limits.h"

namespace blocq {

int usable_cpus(pid_t thread) {
  // sched_getaffinity() fails on a machine with more CPUs than cpu_set_t has room for.
  cpu_set_t cpus;
  const std::int64_t allowed =
      sched_getaffinity(thread, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::min(allowed, cpu_quota().value_or(limits::kMaxThreads)));
}

std::uint64_t usable_memory() {
  const std::int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(installed, memory_quota().value_or(installed));
}

}  // namespace blocq
