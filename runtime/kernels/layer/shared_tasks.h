#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/memory.h"

namespace blocq::own {

/// The tasks of one parallel loop, the same number for each part. A thread does its own part's first, since
/// their data is in its cache, and then helps with the others', since on a shared machine cores are seldom
/// equally fast. A task's result must not depend on who does it.
class SharedTasks {
 public:
  static constexpr int kMostParts = 256;

  struct Task {
    int part;
    std::int64_t index;
  };

  SharedTasks(int parts, std::int64_t tasks_per_part) : parts_(parts), tasks_per_part_(tasks_per_part) {
    for (int part = 0; part < parts; ++part) counters_[part].taken = 0;
  }

  std::optional<Task> next(int own_part) {
    // A thread tries only this many parts. With many cores, polling every counter would cost more than it
    // gains.
    constexpr int kMostHelped = 4;
    for (int distance = 0; distance < std::min(parts_, kMostHelped); ++distance) {
      const int part = (own_part + distance) % parts_;
      const std::int64_t index =
          std::atomic_ref(counters_[part].taken).fetch_add(1, std::memory_order_relaxed);
      if (index < tasks_per_part_) return Task{part, index};
    }
    return std::nullopt;
  }

 private:
  struct alignas(kCacheLine) Counter {
    std::int64_t taken;
  };

  int parts_;
  std::int64_t tasks_per_part_;
  std::array<Counter, kMostParts> counters_;
};

}  // namespace blocq::own
