#include "runtime/plan/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/memory.h"

namespace blocq {
namespace {

// Best fit over the gaps of an arena that grows at its end.
class Gaps {
 public:
  std::size_t take(std::size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    std::size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      remove(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, size] = *--before;
      if (start + size == offset) {
        offset = start;
        bytes += remove(start);
      }
    }
    add(offset, bytes);
  }

  std::size_t end() const { return end_; }

 private:
  void add(std::size_t offset, std::size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  std::size_t remove(std::size_t offset) {
    const std::size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t end_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> buffers) {
  // Within a step, births sort before deaths, so its outputs never share memory with its inputs.
  std::vector<std::tuple<int, bool, std::size_t>> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    events.emplace_back(buffers[i].first_step, false, i);
    events.emplace_back(buffers[i].last_step, true, i);
  }
  std::ranges::sort(events);

  ArenaLayout layout{std::vector<std::size_t>(buffers.size())};
  Gaps gaps;
  for (const auto& [step, dies, i] : events) {
    const std::size_t bytes = round_up(buffers[i].bytes, kCacheLine);
    if (dies) {
      gaps.give_back(layout.offsets[i], bytes);
    } else {
      layout.offsets[i] = gaps.take(bytes);
    }
  }
  layout.bytes = gaps.end();
  return layout;
}

std::byte* Arena::reserve(std::size_t bytes) {
  if (!memory_ || bytes > bytes_) {
    memory_.reset();
    memory_ = allocate(bytes);
    bytes_ = bytes;
  }
  return memory_.get();
}

}  // namespace blocq
