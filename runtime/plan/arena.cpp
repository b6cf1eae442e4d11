#include "runtime/plan/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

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

// Reuses a buffer only for another of the same size. Threads cut both alike, so each core rewrites the cache
// lines that it holds already instead of taking them from another.
class SameSizes {
 public:
  std::size_t take(std::size_t bytes) {
    std::vector<std::size_t>& offsets = free_[bytes];
    if (offsets.empty()) return std::exchange(end_, end_ + bytes);
    const std::size_t offset = offsets.back();
    offsets.pop_back();
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) { free_[bytes].push_back(offset); }
  std::size_t end() const { return end_; }

 private:
  std::map<std::size_t, std::vector<std::size_t>> free_;
  std::size_t end_ = 0;
};

template <class Allocator>
ArenaLayout lay_out(std::span<const Lifetime> buffers) {
  // Within a step, allocations sort before releases, so its outputs never share memory with its inputs.
  std::vector<std::tuple<int, bool, std::size_t>> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    events.emplace_back(buffers[i].first_step, false, i);
    events.emplace_back(buffers[i].last_step, true, i);
  }
  std::ranges::sort(events);

  ArenaLayout layout{std::vector<std::size_t>(buffers.size())};
  Allocator allocator;
  for (const auto& [step, dies, i] : events) {
    const std::size_t bytes = round_up(buffers[i].bytes, kCacheLine);
    if (dies) {
      allocator.give_back(layout.offsets[i], bytes);
    } else {
      layout.offsets[i] = allocator.take(bytes);
    }
  }
  layout.bytes = allocator.end();
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> buffers, int threads) {
  ArenaLayout compact = lay_out<Gaps>(buffers);
  if (threads == 1) return compact;
  // Past this, buffers are too large to be in any core's cache when they are reused.
  constexpr std::size_t kMostExtraBytes = 8 << 20;
  ArenaLayout by_size = lay_out<SameSizes>(buffers);
  return by_size.bytes <= compact.bytes + kMostExtraBytes ? by_size : compact;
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
