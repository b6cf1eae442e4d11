#include "base/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/limits.h"

namespace blocq {
namespace {

namespace fs = std::filesystem;

enum class Version : std::uint8_t { V1, V2 };

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool lists(const std::string& controllers, std::string_view controller) {
  return std::ranges::count(split(controllers, ','), controller) > 0;
}

// Lines of /proc/self/cgroup are "id:controllers:path", with no controllers in v2.
std::optional<fs::path> own_group(const fs::path& root, Version version, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3) continue;
    if (version == Version::V2 ? fields[1].empty() : lists(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

std::optional<std::int64_t> cpus_of_group(const fs::path& folder, Version version) {
  // No quota is "max" in v2, which reads as 0, and -1 in v1.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version == Version::V2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: idle workers spin for a while, so one too many would get the whole group throttled.
  return std::clamp<std::int64_t>(quota / period, 1, limits::kMaxThreads);
}

std::optional<std::int64_t> bytes_of_group(const fs::path& folder, Version version) {
  // No limit is "max" in v2, which reads as 0, and a huge number in v1.
  std::int64_t bytes = 0;
  std::ifstream(folder / (version == Version::V2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

// The mount point, which shows `mounted_group`, and each folder from there down to `group`.
std::vector<fs::path> folders_down_to(const fs::path& group, const fs::path& mounted_group,
                                      const fs::path& mount_point) {
  std::vector<fs::path> folders = {mount_point};
  for (const fs::path& part : group.lexically_relative(mounted_group)) {
    if (part == "..") break;
    folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<std::int64_t> tightest_limit(
    const fs::path& root, std::string_view controller,
    FunctionRef<std::optional<std::int64_t>(const fs::path&, Version)> limit_of_group) {
  std::optional<std::int64_t> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device root mount-point options... - type source super-options"
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup2" && (type != "cgroup" || !lists(fields.back(), controller))) continue;
    const Version version = type == "cgroup2" ? Version::V2 : Version::V1;
    const std::optional<fs::path> group = own_group(root, version, controller);
    if (!group) continue;
    for (const fs::path& folder :
         folders_down_to(*group, fields[3], root / fs::path(fields[4]).relative_path())) {
      const std::optional<std::int64_t> limit = limit_of_group(folder, version);
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
    }
  }
  return tightest;
}

}  // namespace

std::optional<std::int64_t> cpu_quota(const fs::path& root) {
  return tightest_limit(root, "cpu", &cpus_of_group);
}

std::optional<std::int64_t> memory_quota(const fs::path& root) {
  return tightest_limit(root, "memory", &bytes_of_group);
}

}  // namespace blocq
