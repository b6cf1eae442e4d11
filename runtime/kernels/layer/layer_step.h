#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/layer/layer.h"
#include "runtime/micro/byte_output.h"

namespace blocq::own {

/// What the direct, Winograd and depthwise steps share: a layer's shape, and the way from raw sums to its
/// outputs.
class LayerStep : public Step {
 public:
  std::string kernel() const final { return kernel_; }
  std::string kernel_layout() const final { return kernel_layout_; }
  bool set_output_stride(std::int64_t elements) final { return finisher_.set_output_stride(elements); }

 protected:
  LayerStep(const Layer& layer, std::string kernel_layout);

  /// For a kernel that leaves the zero point in the data. `weight_sums` has the sum of each output's weights,
  /// less their own zero point.
  void correct_for_data_zero_point(const Layer& layer, const std::vector<std::int32_t>& weight_sums);
  /// For a kernel that leaves the zero point in the weights. Returns whether it must then supply
  /// Tile::row_sums.
  bool correct_for_weight_zero_point(const Layer& layer);

  static const std::uint8_t* data(const StepArguments& arguments) {
    return static_cast<const std::uint8_t*>(arguments.inputs[kData]);
  }
  static std::uint8_t data_zero_point(const StepArguments& arguments);
  /// The data's zero points for the channels from `first` on. In a depthwise conv, each may have its own.
  std::array<std::uint8_t, kColumnSlack> data_zero_points(const StepArguments& arguments,
                                                          std::int64_t first) const;
  /// `centre` is what the kernel subtracts from the data, and so from its zero point.
  SumScaling scaling(const StepArguments& arguments, std::uint8_t centre = 0) const;
  /// Applies the epilogue and stores the result.
  void finish(const StepArguments& arguments, const SumScaling& scaling,
              const Tile<std::int32_t>& tile) const {
    finisher_.finish(arguments, scaling, tile);
  }

  /// Whether the epilogue is simple enough for a kernel to apply it in its registers.
  bool can_store_bytes() const {
    const std::optional<Requantization>& requantization = finisher_.requantization();
    return requantization && !requantization->clamps_low && finisher_.has_one_output();
  }
  bool has_residual() const {
    return can_store_bytes() && finisher_.requantization().value_or(Requantization()).has_residual;
  }
  /// A kernel that does so calls these in place of finish(): byte_output() before it computes a tile, and
  /// apply_table() after.
  ByteOutput byte_output(const StepArguments& arguments, const SumScaling& scaling,
                         const Tile<std::int32_t>& tile) const;
  void apply_table(const ByteOutput& bytes, std::int64_t rows) const;

  LayerShape shape_;
  const Microkernel& micro_;

 private:
  std::string kernel_;
  std::string kernel_layout_;
  Finisher finisher_;
  ColumnScales scales_;
  std::vector<std::int32_t> offsets_;
  std::vector<std::int32_t> row_factors_;
  /// Empty unless they differ by channel, in which case `offsets_` is already multiplied by them. Padded by
  /// kColumnSlack.
  std::vector<std::uint8_t> data_zero_points_;
};

}  // namespace blocq::own
