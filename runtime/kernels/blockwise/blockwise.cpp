#include "runtime/kernels/blockwise/blockwise.h"

#include <algorithm>

#include "runtime/kernels/attention/loops.h"
#include "runtime/kernels/blockwise/driver.h"
#include "runtime/kernels/blockwise/loops.h"
#include "runtime/kernels/layer/microkernel_candidate.h"

namespace blocq::own {
namespace {

using blockwise::block_dense_of;

class IntegerStep final : public blockwise::BlockwiseStep {
 public:
  IntegerStep(const StepRequest& request, const Microkernel& micro, std::string name)
      : BlockwiseStep(request, kWidePanels), micro_(micro), name_(std::move(name)) {}

  std::string kernel() const override { return name_; }

 private:
  std::size_t values_bytes() const { return band_rows() * padded_inputs(); }

  std::size_t work_bytes() const override {
    return unpacking_bytes(format_) + values_bytes() + band_rows() * format_.blocks() * sizeof(RoundedTerms);
  }

  RoundedRows rows_in(std::byte* work, std::int64_t count) const {
    std::byte* values = work + unpacking_bytes(format_);
    return {reinterpret_cast<std::int8_t*>(values), reinterpret_cast<RoundedTerms*>(values + values_bytes()),
            count};
  }

  void prepare(const float* data, std::int64_t rows, std::byte* work) const override {
    const RoundedRows rounded = rows_in(work, rows);
    for (std::int64_t row = 0; row < rows; ++row)
      loops_.round_row(format_, data + row * format_.inputs, rounded, row);
  }

  void multiply(const Task& task) const override {
    micro_.multiply_blockwise({format_, rows_in(task.work, task.rows), task.weights, task.panels, task.totals,
                               task.work, task.finish_before});
  }

  const Microkernel& micro_;
  const blockwise::Loops& loops_ = blockwise::vector_loops();
  std::string name_;
};

/// With a few rows, the weights are decoded in registers. With more, they are unpacked to floats
/// kUnpackedUnits at a time, and all rows share those.
class FloatStep final : public blockwise::FloatBlockwiseStep {
 public:
  explicit FloatStep(const StepRequest& request) : FloatBlockwiseStep(request, kUnpackedUnits, kWidePanels) {
    ones_.fill(1);
  }

  std::string kernel() const override { return std::string(kFloatBlockwise); }

 private:
  static constexpr std::int64_t kFewRows = 2;
  /// This depth of 4 panels, as floats, fits the first-level cache beside the data. It also sets the order of
  /// the sums, so it must be the same on every CPU.
  static constexpr std::int64_t kUnpackedUnits = 6;

  void multiply(const Task& task) const override {
    const float* data = rows_in(task.work);
    if (all_rows() > kFewRows) return multiply_many(task, data);
    for (std::int64_t panel = 0; panel < task.panels; ++panel) {
      for (std::int64_t row = 0; row < task.rows; ++row) {
        loops_.multiply_row(format_, data + row * padded_inputs(),
                            task.weights + panel * format_.panel_bytes(),
                            task.totals + row * kBlockColumns + panel * kPanelColumns);
      }
    }
  }

  void multiply_many(const Task& task, const float* data) const {
    float* unpacked = unpacked_in(task.work);
    const std::int64_t all_units = format_.blocks() * format_.units();
    // Only one tile's width is unpacked. Wider rows would lie far apart, and evict each other from the cache.
    const std::int64_t width = std::max(products_.tile_columns, kPanelColumns);
    for (std::int64_t first = 0; first < all_units; first += kUnpackedUnits) {
      const Range units{first, std::min(first + kUnpackedUnits, all_units)};
      for (std::int64_t column = 0; column < task.panels * kPanelColumns; column += width) {
        for (std::int64_t i = 0; i < width; i += kPanelColumns) {
          const std::int64_t panel = std::min((column + i) / kPanelColumns, task.panels - 1);
          loops_.dequantize(format_, task.weights + panel * format_.panel_bytes(), units, unpacked + i,
                            width);
        }
        products_.multiply({.left = data + first * BlockFormat::kUnitInputs,
                            .row_stride = padded_inputs(),
                            .depth_stride = 1,
                            .right = {unpacked, units.size() * BlockFormat::kUnitInputs, width},
                            .result = {task.totals + column, task.rows, kBlockColumns},
                            .old_factors = ones_.data()});
      }
    }
  }

  alignas(kCacheLine) std::array<float, kBlockColumns> ones_;
  const blockwise::Loops& loops_ = blockwise::vector_loops();
  const attention::Loops& products_ = attention::vector_loops();
};

class IntegerCandidate final : public MicrokernelCandidate {
 public:
  explicit IntegerCandidate(const Microkernel& micro) : MicrokernelCandidate(micro, "blockwise") {}

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const FusedBlockDense* op = block_dense_of(request);
    return op && op->rounds_data() ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<IntegerStep>(request, micro_, name());
  }
};

class FloatCandidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kFloatBlockwise); }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const FusedBlockDense* op = block_dense_of(request);
    return op && !op->rounds_data() ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<FloatStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> integer_blockwise_candidate(const Microkernel& micro) {
  return std::make_unique<IntegerCandidate>(micro);
}

std::unique_ptr<Candidate> float_blockwise_candidate() { return std::make_unique<FloatCandidate>(); }

}  // namespace blocq::own
