#include "runtime/dnnl/matmul/blas_product.h"

#include <algorithm>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/dnnl/primitive.h"
#include "runtime/dnnl/threads.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kMacsWorthAThread = 1 << 18;
constexpr std::int64_t kColumnMultiple = 16;

}  // namespace

void multiply_with_blas(const MatMulProblem& problem, DType data_type, std::int64_t count, std::int64_t depth,
                        const std::byte* left, const std::byte* right, void* result) {
  const auto multiply = [&](std::int64_t matrix, Range rows, Range columns) {
    const std::int64_t row = matrix * problem.rows + rows.begin;
    const std::int64_t a = row * problem.depth;
    const std::int64_t b = matrix * problem.depth * problem.columns + columns.begin;
    const std::int64_t c = row * problem.columns + columns.begin;
    if (data_type == DType::Float32) {
      return dnnl_sgemm('N', 'N', rows.size(), columns.size(), depth, 1,
                        reinterpret_cast<const float*>(left) + a, problem.depth,
                        reinterpret_cast<const float*>(right) + b, problem.columns, 0,
                        static_cast<float*>(result) + c, problem.columns);
    }
    const std::int32_t no_offset = 0;
    return dnnl_gemm_u8s8s32('N', 'N', 'F', rows.size(), columns.size(), depth, 1,
                             reinterpret_cast<const std::uint8_t*>(left) + a, problem.depth, 0,
                             reinterpret_cast<const std::int8_t*>(right) + b, problem.columns, 0, 0,
                             static_cast<std::int32_t*>(result) + c, problem.columns, &no_offset);
  };

  // With fewer matrices than threads, each is cut along its longer side.
  const bool by_rows = problem.rows >= problem.columns;
  const std::int64_t units = by_rows ? problem.rows : divide_up(problem.columns, kColumnMultiple);
  const std::int64_t macs = problem.rows * problem.columns * depth;
  const std::int64_t cuts = std::clamp<std::int64_t>(std::min(macs / kMacsWorthAThread, units), 1,
                                                     divide_up<std::int64_t>(thread_count(), count));
  parallel_for(count * cuts, kMacsWorthAThread / macs, [&](std::int64_t begin, std::int64_t end) {
    const Concurrency alone(1);
    for (std::int64_t task = begin; task < end; ++task) {
      const Range share = share_of(units, task % cuts, cuts);
      const Range columns{share.begin * kColumnMultiple,
                          std::min(share.end * kColumnMultiple, problem.columns)};
      check_run(by_rows ? multiply(task / cuts, share, {0, problem.columns})
                        : multiply(task / cuts, {0, problem.rows}, columns));
    }
  });
}

}  // namespace blocq::onednn
