#include "runtime/kernels/norm/channel_moments.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "runtime/step/scratch_plan.h"
#include "simd/columns.h"

namespace blocq {
namespace {

/// Pixels are taken this many at a time, which stay in cache for the two passes of mean and variance. The
/// results are joined in float64 and in order, so long inputs lose no accuracy, and the thread count changes
/// no bit.
constexpr std::int64_t kBlockPixels = 64;
constexpr std::int64_t kElementsWorthAThread = 1 << 15;

class ChannelMomentsStep final : public Step {
 public:
  ChannelMomentsStep(const Shape& shape, float epsilon)
      : batch_(shape[0]),
        channels_(shape[1]),
        pixels_(element_count(shape) / (batch_ * channels_)),
        blocks_(divide_up(pixels_, kBlockPixels)),
        epsilon_(epsilon),
        means_(scratch_.reserve(DType::Float32, {batch_, blocks_, channels_})),
        squares_(scratch_.reserve(DType::Float32, {batch_, blocks_, channels_})) {}

  std::string kernel() const override { return "blocq:instance_norm"; }
  std::size_t scratch_bytes() const override { return scratch_.size(); }

  void run(const StepArguments& arguments) const override {
    auto* means = scratch_at<float>(arguments, means_);
    auto* squares = scratch_at<float>(arguments, squares_);
    parallel_for(batch_ * blocks_, kElementsWorthAThread / (kBlockPixels * channels_),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) {
                     const std::int64_t pixel = i / blocks_ * pixels_ + i % blocks_ * kBlockPixels;
                     simd::column_moments(static_cast<const float*>(arguments.inputs[0]) + pixel * channels_,
                                          pixels_in(i % blocks_), channels_, means + i * channels_,
                                          squares + i * channels_);
                   }
                 });
    for (std::int64_t i = 0; i < batch_ * channels_; ++i) {
      const std::int64_t first = i / channels_ * blocks_ * channels_ + i % channels_;
      const auto [mean, variance] = join_blocks(means + first, squares + first);
      static_cast<float*>(arguments.outputs[0])[i] = static_cast<float>(-mean);
      static_cast<float*>(arguments.outputs[1])[i] = static_cast<float>(1 / std::sqrt(variance + epsilon_));
    }
  }

 private:
  std::int64_t pixels_in(std::int64_t block) const {
    return std::min(kBlockPixels, pixels_ - block * kBlockPixels);
  }

  /// One channel's mean and variance.
  std::pair<double, double> join_blocks(const float* means, const float* squares) const {
    double mean = 0;
    for (std::int64_t block = 0; block < blocks_; ++block)
      mean += static_cast<double>(pixels_in(block)) * means[block * channels_];
    mean /= static_cast<double>(pixels_);
    double square = 0;
    for (std::int64_t block = 0; block < blocks_; ++block) {
      const double distance = means[block * channels_] - mean;
      square += squares[block * channels_] + static_cast<double>(pixels_in(block)) * distance * distance;
    }
    return {mean, square / static_cast<double>(pixels_)};
  }

  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t pixels_;
  std::int64_t blocks_;
  float epsilon_;
  ScratchPlan scratch_;
  std::size_t means_;
  std::size_t squares_;
};

}  // namespace

std::unique_ptr<Step> make_channel_moments_step(const Shape& shape, float epsilon) {
  return std::make_unique<ChannelMomentsStep>(shape, epsilon);
}

}  // namespace blocq
