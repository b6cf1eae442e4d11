#include "runtime/session/recycler.h"

#include <bit>
#include <map>
#include <mutex>

#include "base/memory.h"
#include "base/memory_budget.h"

namespace blocq {
namespace {

/// The heap reuses smaller blocks by itself.
constexpr std::size_t kSmallest = 32 << 10;

/// One of eight sizes between two powers of two.
std::size_t size_class(std::size_t bytes) { return round_up(bytes, std::bit_floor(bytes) / 8); }

}  // namespace

struct Recycler::Shelf {
  using Blocks = std::multimap<std::size_t, std::shared_ptr<std::byte>>;

  /// A call that finds no block has other sizes than those before it, so theirs are given up. The shelf thus
  /// holds no more than the caller held at once.
  Blocks::node_type take(std::size_t size) {
    Blocks stale;
    // It never waits, so that a fork cannot leave it locked for good.
    if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
      if (Blocks::node_type found = blocks.extract(size)) return found;
      stale.swap(blocks);
    }
    stale.clear();
    const MemoryBudget counted_apart(kNoMemoryLimit);
    return stale.extract(stale.emplace(size, allocate(size)));
  }

  void put(Blocks::node_type block) noexcept {
    if (const std::unique_lock lock(mutex, std::try_to_lock); lock) blocks.insert(std::move(block));
  }

  std::mutex mutex;
  Blocks blocks;
};

Recycler::Recycler() : shelf_(std::make_shared<Shelf>()) {}
Recycler::~Recycler() = default;

Tensor Recycler::make(DType type, const Shape& shape) const {
  struct Loan {
    Loan(std::size_t bytes, const std::shared_ptr<Shelf>& from)
        : charge(bytes), shelf(from), block(from->take(size_class(bytes))) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (const std::shared_ptr<Shelf> alive = shelf.lock()) alive->put(std::move(block));
    }
    MemoryCharge charge;
    std::weak_ptr<Shelf> shelf;
    Shelf::Blocks::node_type block;
  };
  const std::size_t bytes = element_count(shape) * element_size(type);
  if (bytes < kSmallest) return {type, shape};
  const auto loan = std::make_shared<Loan>(bytes, shelf_);
  return Tensor::view(type, shape, loan->block.mapped().get(), loan);
}

}  // namespace blocq
