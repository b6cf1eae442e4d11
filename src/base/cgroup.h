#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// What the process's cgroup (v1 or v2) and its ancestors allow. Empty if they set no limit. /proc and the
// cgroup mounts are looked up under `root`.
namespace blocq {

/// In whole CPUs, at least one.
std::optional<std::int64_t> cpu_quota(const std::filesystem::path& root = "/");
/// In bytes.
std::optional<std::int64_t> memory_quota(const std::filesystem::path& root = "/");

}  // namespace blocq
