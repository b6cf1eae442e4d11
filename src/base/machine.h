#pragma once

#include <sys/types.h>

#include <cstdint>

namespace blocq {

/// The CPUs in a thread's affinity mask, within the cgroup's quota. 0 names the calling thread.
int usable_cpus(pid_t thread);
/// The machine's memory in bytes, within the cgroup's limit.
std::uint64_t usable_memory();

}  // namespace blocq
