#include "base/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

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

bool lists_cpu(const std::string& controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") > 0;
}

// Lines of /proc/self/cgroup are "id:controllers:path", with no controllers in v2.
std::optional<fs::path> own_group(const fs::path& root, Version version) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3) continue;
    if (version == Version::V2 ? fields[1].empty() : lists_cpu(fields[1])) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

std::optional<int> quota_of_group(const fs::path& folder, Version version) {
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
  // Rounded down: idle OpenMP threads spin, so one too many would get the whole group throttled.
  return static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, limits::kMaxThreads));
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

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device root mount-point options... - type source super-options"
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(fields.back()))) continue;
    const Version version = type == "cgroup2" ? Version::V2 : Version::V1;
    const std::optional<fs::path> group = own_group(root, version);
    if (!group) continue;
    for (const fs::path& folder :
         folders_down_to(*group, fields[3], root / fs::path(fields[4]).relative_path())) {
      const std::optional<int> quota = quota_of_group(folder, version);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

}  // namespace blocq
