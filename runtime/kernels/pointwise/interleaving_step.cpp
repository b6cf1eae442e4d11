#include "runtime/kernels/pointwise/interleaving_step.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/kernels/epilogue/program.h"
#include "runtime/kernels/pointwise/interleave.h"

namespace blocq {
namespace {

constexpr std::int64_t kElementsWorthAThread = 1 << 14;

class InterleavingStep final : public Step {
 public:
  InterleavingStep(PointwiseParams params, const Shape& shape)
      : params_(std::move(params)),
        program_(params_.epilogue),
        batch_(shape[0]),
        channels_(shape[1]),
        pixels_(element_count(shape) / (batch_ * channels_)) {}

  std::string kernel() const override { return "blocq:pointwise+reorder"; }

  void run(const StepArguments& arguments) const override {
    const std::int64_t chunks = divide_up(pixels_, kChunkPixels);
    parallel_for(batch_ * chunks, kElementsWorthAThread / (kChunkPixels * channels_),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t task = begin; task < end; ++task)
                     convert(arguments, task / chunks, task % chunks * kChunkPixels);
                 });
  }

 private:
  static constexpr std::int64_t kChunkPixels = 2048;

  void convert(const StepArguments& arguments, std::int64_t image, std::int64_t first_pixel) const {
    const std::int64_t pixels = std::min(kChunkPixels, pixels_ - first_pixel);
    std::array<std::uint8_t, kMostInterleavedPlanes * kChunkPixels> planes;
    const MatrixView input = MatrixView{arguments.inputs[0], pixels_}.from(image * channels_, first_pixel,
                                                                           stored_type(params_.input));
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      program_.run(input.from(channel, 0, stored_type(params_.input)), params_.input, 1, pixels,
                   {&planes[channel * kChunkPixels]});
    }
    interleave(
        planes.data(), kChunkPixels, channels_, pixels,
        static_cast<std::uint8_t*>(arguments.outputs[0]) + (image * pixels_ + first_pixel) * channels_);
  }

  PointwiseParams params_;
  EpilogueProgram program_;
  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t pixels_;
};

}  // namespace

std::unique_ptr<Step> make_interleaving_step(const PointwiseParams& params, const StepRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  if (request.inputs.size() > 1 || !params.epilogue.output || shape.size() < 3 || shape[1] < 2 ||
      shape[1] > kMostInterleavedPlanes) {
    return nullptr;
  }
  return std::make_unique<InterleavingStep>(params, shape);
}

}  // namespace blocq
