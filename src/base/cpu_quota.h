#pragma once

#include <filesystem>
#include <optional>

namespace blocq {

/// The whole CPUs, at least one, that the process's cgroup (v1 or v2) and its ancestors allow. Empty if there
/// is no quota. /proc and the cgroup mounts are looked up under `root`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace blocq
