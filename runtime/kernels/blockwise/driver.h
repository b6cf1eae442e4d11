#pragma once

#include "base/parallel.h"
#include "ops/blockwise/dense.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/micro/gemm_block.h"
#include "runtime/step/step.h"

// The loop nest of every block-quantized dense kernel.
// clang-format off
//   for each band of rows
//     prepare its data                          round or pad it, once in each thread that needs it
//     for each group of up to 4 panels          a task, which an idle thread may take over
//       totals = bias + band x panels
//       apply the epilogue and store
// clang-format on
namespace blocq::own::blockwise {

/// Null unless the request is for a FusedBlockDense.
inline const FusedBlockDense* block_dense_of(const StepRequest& request) {
  return dynamic_cast<const FusedBlockDense*>(request.op.get());
}

class BlockwiseStep : public Step {
 public:
  std::string kernel_layout() const final { return format_.layout(); }
  std::size_t thread_scratch_bytes() const final { return totals_bytes() + work_bytes(); }
  bool set_output_stride(std::int64_t elements) final { return finisher_.set_output_stride(elements); }
  void run(const StepArguments& arguments) const final;

 protected:
  struct Task {
    /// The thread's work memory, where prepare() has put the band.
    std::byte* work;
    std::int64_t rows;
    /// The first panel.
    const std::byte* weights;
    std::int64_t panels;
    /// [rows][kBlockColumns], or one longer row.
    float* totals;
    /// See BlockwiseProduct::finish_before.
    FunctionRef<void(std::int64_t)> finish_before;
  };

  /// A single row is bound by memory, and the stream of weights pauses between tasks, so its tasks are wider.
  static constexpr std::int64_t kWidePanels = 16;

  /// A task has up to kBlockPanels panels, or up to `lone_row_panels` if the data is one row.
  explicit BlockwiseStep(const StepRequest& request, std::int64_t lone_row_panels = kBlockPanels);

  /// The work memory that a thread needs for a band of band_rows().
  virtual std::size_t work_bytes() const = 0;
  virtual void prepare(const float* data, std::int64_t rows, std::byte* work) const = 0;
  /// Adds the product to the totals.
  virtual void multiply(const Task& task) const = 0;

  std::int64_t all_rows() const { return rows_; }
  /// The height of the tallest band, rounded up to whole tiles.
  std::int64_t band_rows() const { return band_rows_; }
  std::int64_t padded_inputs() const { return format_.blocks() * format_.padded_block(); }

  const BlockFormat format_;

 private:
  std::size_t totals_bytes() const;
  Range panels_of(std::int64_t group) const;
  void run_task(const StepArguments& arguments, Range rows, Range panels, std::byte* scratch) const;

  Finisher finisher_;
  std::int64_t rows_;
  int parts_;
  std::int64_t band_rows_;
  std::int64_t groups_;
};

/// For float data. The work memory holds some unpacked weights, and then the band's rows, with zeros in each
/// quantization block's padding.
class FloatBlockwiseStep : public BlockwiseStep {
 protected:
  /// The unpacked weights are up to `unpacked_units` deep and kBlockColumns wide.
  FloatBlockwiseStep(const StepRequest& request, std::int64_t unpacked_units,
                     std::int64_t lone_row_panels = kBlockPanels)
      : BlockwiseStep(request, lone_row_panels),
        unpacked_floats_(unpacked_units * BlockFormat::kUnitInputs * kBlockColumns) {}

  static float* unpacked_in(std::byte* work) { return reinterpret_cast<float*>(work); }
  float* rows_in(std::byte* work) const { return unpacked_in(work) + unpacked_floats_; }

 private:
  std::size_t work_bytes() const final {
    return (unpacked_floats_ + band_rows() * padded_inputs()) * sizeof(float);
  }
  void prepare(const float* data, std::int64_t rows, std::byte* work) const final;

  std::int64_t unpacked_floats_;
};

}  // namespace blocq::own::blockwise
