#pragma once

#include <algorithm>
#include <cstdint>

#include "base/memory.h"
#include "runtime/kernels/layer/thread_grid.h"

namespace blocq::own {

/// Cuts a depthwise conv into bands of output lines and blocks of channels, and shares them out among
/// threads.
class DepthwiseSplit {
 public:
  static constexpr std::int64_t kChannels = 64;

  DepthwiseSplit(const LayerShape& shape, int threads)
      : height_(shape.volume.height.output),
        lines_(shape.batch * height_),
        blocks_(divide_up(shape.outputs, kChannels)) {
    // All blocks of a band should find its input in the second-level cache.
    constexpr std::int64_t kBandBytes = 128 << 10;
    band_lines_ =
        round_up(std::max<std::int64_t>(
                     kBandBytes / (shape.volume.width.input * shape.inputs * shape.volume.height.stride), 8),
                 2);
    grid_ = ThreadGrid::cheapest(threads, lines_, blocks_, [&](std::int64_t lines, std::int64_t blocks) {
      // Splitting by channel costs extra: neighbouring layers mostly split by pixel, and a core reads fastest
      // what it wrote itself.
      return static_cast<double>(lines * blocks) * (blocks < blocks_ ? 1.4 : 1);
    });
  }

  int parts() const { return grid_.parts(); }

  /// Calls `work(part, image, lines of that image, first channel)`.
  template <class Work>
  void run(const Work& work) const {
    parallel_parts(parts(), [&](int part) {
      const Range lines = grid_.rows(part, lines_);
      const Range blocks = grid_.columns(part, blocks_);
      for (std::int64_t line = lines.begin; line < lines.end;) {
        const std::int64_t y = line % height_;
        const std::int64_t count = std::min({band_lines_, height_ - y, lines.end - line});
        for (std::int64_t block = blocks.begin; block < blocks.end; ++block)
          work(part, line / height_, Range{y, y + count}, block * kChannels);
        line += count;
      }
    });
  }

 private:
  std::int64_t height_;
  std::int64_t lines_;
  std::int64_t blocks_;
  std::int64_t band_lines_ = 0;
  ThreadGrid grid_;
};

}  // namespace blocq::own
