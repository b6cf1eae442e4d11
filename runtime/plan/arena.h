#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace blocq {

/// A buffer, and the first and last step that touch it.
struct Lifetime {
  std::size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

struct ArenaLayout {
  /// One per buffer, aligned to a cache line.
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Places buffers so that no two that are alive in the same step overlap.
ArenaLayout lay_out_arena(std::span<const Lifetime> buffers, int threads);

/// The working memory of one call. It serves all plans of a model, and grows to the largest.
class Arena {
 public:
  /// Earlier contents are lost.
  std::byte* reserve(std::size_t bytes);

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t bytes_ = 0;
};

}  // namespace blocq
