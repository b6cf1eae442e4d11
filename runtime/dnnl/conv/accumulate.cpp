#include "runtime/dnnl/conv/accumulate.h"

#include "base/parallel.h"
#include "runtime/dnnl/sums.h"
#include "simd/elementwise.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kGrainBytes = 1 << 15;

/// Wraps on overflow, which is why it counts in unsigned.
void add_contribution(const std::int32_t* __restrict values, const Contribution& contribution,
                      std::int64_t first_column, std::int32_t* __restrict sums, std::int64_t count) {
  if (contribution.sign == 1 && contribution.factor == 0) return add_integers(values, sums, count);
  const auto sign = static_cast<std::uint32_t>(contribution.sign);
  const auto factor = static_cast<std::uint32_t>(contribution.factor);
  const std::int32_t* __restrict offsets = contribution.offsets + first_column;
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<std::int32_t>(sums[i] + sign * values[i] + factor * offsets[i]);
  }
}

}  // namespace

void accumulate(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* result,
                const Contribution& contribution, void* sums) {
  // Groups without padding between them are one run.
  const std::int64_t runs = kernel.group_outputs() == whole.group_outputs() ? 1 : whole.groups;
  const std::int64_t length = whole.outputs / runs;
  const std::int64_t kernel_length = kernel.outputs / runs;
  const auto whole_row = [&](std::int64_t row) {
    std::int64_t place = 0;
    std::int64_t stride = 1;
    for (std::size_t i = 3; i-- > 0; stride *= whole.volume[i].output) {
      place += (piece.first_pixel[i] + row % kernel.volume[i].output * piece.pixel_step[i]) * stride;
      row /= kernel.volume[i].output;
    }
    return place + row * stride;
  };
  parallel_for(kernel.rows(), kGrainBytes / (4 * whole.outputs), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t start = (whole.transposed ? whole_row(row) : row) * whole.outputs;
      for (std::int64_t run = 0; run < runs; ++run) {
        const std::int64_t from = row * kernel.outputs + run * kernel_length;
        const std::int64_t to = start + run * length;
        if (whole.quantized()) {
          add_contribution(static_cast<const std::int32_t*>(result) + from, contribution, run * length,
                           static_cast<std::int32_t*>(sums) + to, length);
        } else {
          float* total = static_cast<float*>(sums) + to;
          simd::binary(simd::Binary::Add, total, 1, static_cast<const float*>(result) + from, 1, total,
                       length);
        }
      }
    }
  });
}

}  // namespace blocq::onednn
