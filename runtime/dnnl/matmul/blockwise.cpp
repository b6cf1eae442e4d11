#include "runtime/dnnl/matmul/blockwise.h"

#include <algorithm>

#include "ops/blockwise/rounding.h"
#include "runtime/dnnl/primitive.h"
#include "runtime/dnnl/threads.h"
#include "runtime/kernels/blockwise/driver.h"
#include "runtime/kernels/blockwise/loops.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

using own::kBlockColumns;
using own::kPanelColumns;
using own::blockwise::BlockwiseStep;

class FloatStep final : public own::blockwise::FloatBlockwiseStep {
 public:
  explicit FloatStep(const StepRequest& request) : FloatBlockwiseStep(request, kUnpackedUnits) {}

  std::string kernel() const override { return "gemm:f32+blockwise"; }

 private:
  static constexpr std::int64_t kUnpackedUnits = 32;

  void multiply(const Task& task) const override {
    const Concurrency alone(1);
    float* unpacked = unpacked_in(task.work);
    const float* data = rows_in(task.work);
    const std::int64_t all_units = format_.blocks() * format_.units();
    for (std::int64_t first = 0; first < all_units; first += kUnpackedUnits) {
      const Range units{first, std::min(first + kUnpackedUnits, all_units)};
      for (std::int64_t panel = 0; panel < task.panels; ++panel) {
        own::blockwise::vector_loops().dequantize(format_, task.weights + panel * format_.panel_bytes(),
                                                  units, unpacked + panel * kPanelColumns, kBlockColumns);
      }
      check_run(dnnl_sgemm('N', 'N', task.rows, task.panels * kPanelColumns,
                           units.size() * BlockFormat::kUnitInputs, 1,
                           data + first * BlockFormat::kUnitInputs, padded_inputs(), unpacked, kBlockColumns,
                           1, task.totals, kBlockColumns));
    }
  }
};

/// The codes are the unsigned operand. Those of 8 bits go in as two halves, whose products cannot saturate.
class IntegerStep final : public BlockwiseStep {
 public:
  explicit IntegerStep(const StepRequest& request)
      : BlockwiseStep(request), halves_(format_.bits == 8 ? 2 : 1) {
    values_ = plan_.reserve(DType::Int8, {band_rows(), format_.inputs});
    blocks_ = plan_.reserve_bytes(band_rows() * format_.blocks() * sizeof(RoundedBlock));
    codes_ = plan_.reserve(DType::UInt8, {kBlockColumns * halves_, format_.padded_block()});
    products_ = plan_.reserve(DType::Int32, {kBlockColumns * halves_, band_rows()});
  }

  std::string kernel() const override { return "gemm:u8s8+blockwise"; }

 private:
  template <class T>
  static T* at(std::byte* work, std::size_t offset) {
    return reinterpret_cast<T*>(work + offset);
  }

  std::size_t work_bytes() const override { return plan_.size(); }

  void prepare(const float* data, std::int64_t rows, std::byte* work) const override {
    for (std::int64_t i = 0, start = 0; i < rows * format_.blocks(); ++i) {
      const std::int64_t count = format_.inputs_of(i % format_.blocks());
      at<RoundedBlock>(work, blocks_)[i] =
          round_block(data + start, count, at<std::int8_t>(work, values_) + start);
      start += count;
    }
  }

  void multiply(const Task& task) const override {
    const Concurrency alone(1);
    const std::int64_t columns = task.panels * kPanelColumns;
    auto* products = at<std::int32_t>(task.work, products_);
    for (std::int64_t block = 0; block < format_.blocks(); ++block) {
      const std::int32_t no_offset = 0;
      check_run(dnnl_gemm_u8s8s32('N', 'T', 'F', columns * halves_, task.rows, format_.inputs_of(block), 1,
                                  unpack(task, block), format_.padded_block(), 0,
                                  at<std::int8_t>(task.work, values_) + block * format_.block_size,
                                  format_.inputs, 0, 0, products, task.rows, &no_offset));
      for (std::int64_t column = 0; column < columns; ++column) {
        const StoredBlock stored(format_, task.weights, column, block);
        const float scale = stored.scale();
        const float zero_point = stored.zero_point();
        for (std::int64_t row = 0; row < task.rows; ++row) {
          const std::int32_t* sums = products + column * halves_ * task.rows + row;
          float& total = task.totals[row * kBlockColumns + column];
          total = add_block(format_, sums[0] + (halves_ == 2 ? 16 * sums[task.rows] : 0),
                            at<RoundedBlock>(task.work, blocks_)[row * format_.blocks() + block], scale,
                            zero_point, total);
        }
      }
    }
  }

  /// Unpacks one quantization block's codes as [column][half][input].
  const std::uint8_t* unpack(const Task& task, std::int64_t block) const {
    const std::int64_t count = format_.padded_block();
    for (std::int64_t column = 0; column < task.panels * kPanelColumns; ++column) {
      std::uint8_t* codes = at<std::uint8_t>(task.work, codes_) + column * halves_ * count;
      StoredBlock(format_, task.weights, column, block).read_codes(codes);
      for (std::int64_t i = 0; halves_ == 2 && i < count; ++i) {
        codes[count + i] = codes[i] >> 4;
        codes[i] &= 15;
      }
    }
    return at<std::uint8_t>(task.work, codes_);
  }

  std::int64_t halves_;
  ScratchPlan plan_;
  std::size_t values_;
  std::size_t blocks_;
  std::size_t codes_;
  std::size_t products_;
};

class BlockwiseCandidate final : public Candidate {
 public:
  std::string name() const override { return "dnnl:blockwise"; }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    return own::blockwise::block_dense_of(request) ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    if (own::blockwise::block_dense_of(request)->rounds_data()) return std::make_unique<IntegerStep>(request);
    return std::make_unique<FloatStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> blockwise_candidate() { return std::make_unique<BlockwiseCandidate>(); }

}  // namespace blocq::onednn
