#include "ops/math/elementwise.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "ops/support/cast.h"
#include "ops/support/walk.h"

namespace blocq {
namespace {

constexpr std::int64_t kChunk = 512;

/// Converts chunks of a tensor to and from the type that a kernel works in, if that differs.
class Staging {
 public:
  Staging(const Tensor& tensor, DType type)
      : stored_(tensor.type()), type_(type), bytes_(static_cast<std::int64_t>(element_size(stored_))) {}

  bool converts() const { return stored_ != type_; }

  struct Buffer {
    alignas(64) std::array<std::byte, kChunk * sizeof(double)> bytes;
  };

  const void* read(const Tensor& tensor, std::int64_t offset, std::int64_t count, Buffer& buffer) const {
    const std::byte* elements = tensor.data<std::byte>() + offset * bytes_;
    if (!converts()) return elements;
    convert(stored_, elements, type_, buffer.bytes.data(), count);
    return buffer.bytes.data();
  }
  void* target(Tensor& tensor, std::int64_t offset, Buffer& buffer) const {
    return converts() ? buffer.bytes.data() : tensor.data<std::byte>() + offset * bytes_;
  }
  void write_back(Tensor& tensor, std::int64_t offset, std::int64_t count, const Buffer& buffer) const {
    if (converts())
      convert(type_, buffer.bytes.data(), stored_, tensor.data<std::byte>() + offset * bytes_, count);
  }

 private:
  DType stored_;
  DType type_;
  std::int64_t bytes_;
};

}  // namespace

void map_elements(const Tensor& input, Tensor& output, KernelTypes types,
                  FunctionRef<void(const void*, void*, std::int64_t)> kernel) {
  const Staging source(input, types.input);
  const Staging result(output, types.output);
  const std::int64_t chunk = source.converts() || result.converts() ? kChunk : output.size();
  parallel_for(output.size(), kElementGrain, [&](std::int64_t begin, std::int64_t end) {
    std::array<Staging::Buffer, 2> buffers;
    for (std::int64_t i = begin; i < end; i += chunk) {
      const std::int64_t count = std::min(chunk, end - i);
      kernel(source.read(input, i, count, buffers[0]), result.target(output, i, buffers[1]), count);
      result.write_back(output, i, count, buffers[1]);
    }
  });
}

void map_pairs(const Tensor& a, const Tensor& b, Tensor& output, const BinaryKernel& kernel) {
  const Staging left(a, kernel.types.input);
  const Staging right(b, kernel.types.input);
  const Staging result(output, kernel.types.output);
  const std::int64_t chunk =
      left.converts() || right.converts() || result.converts() ? kChunk : output.size();
  const Walk walk(output.shape(),
                  {broadcast_strides(a.shape(), output.rank()), broadcast_strides(b.shape(), output.rank())});
  const std::int64_t a_step = walk.steps()[0];
  const std::int64_t b_step = walk.steps()[1];
  walk.in_parallel(kElementGrain, [&](const Walk::Run& run) {
    std::array<Staging::Buffer, 3> buffers;
    for (std::int64_t i = 0; i < run.count; i += chunk) {
      const std::int64_t count = std::min(chunk, run.count - i);
      kernel.run({left.read(a, run.offsets[0] + i * a_step, a_step == 0 ? 1 : count, buffers[0]), a_step,
                  right.read(b, run.offsets[1] + i * b_step, b_step == 0 ? 1 : count, buffers[1]), b_step,
                  result.target(output, run.index + i, buffers[2]), count});
      result.write_back(output, run.index + i, count, buffers[2]);
    }
  });
}

}  // namespace blocq
