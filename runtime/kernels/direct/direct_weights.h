#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/kernels/layer/layer.h"
#include "runtime/micro/gemm_block.h"

namespace blocq::own {

/// A layer's weights as panels for multiply(), group after group.
struct DirectWeights {
  Tensor panels;
  std::string layout;
  std::int64_t panel_stride = 0;
  std::int64_t step_stride = kPanelStepBytes;
  std::int64_t panels_per_group = 0;
  /// Per output, the sum of its weights less their zero point. Empty if widened, since widening also takes
  /// out the data's zero point.
  std::vector<std::int32_t> sums;
  /// For Arithmetic::SplitPairs, per half panel.
  std::vector<std::vector<ExtraStep>> extra_steps;
  std::vector<std::span<const ExtraStep>> extra_step_lists;
  /// For Arithmetic::BoundedPairs, as in BoundedParams.
  std::vector<std::int32_t> burst_bounds;
  bool centred = false;
};

/// Uses the stored weight as it is if its layout suits the arithmetic, and otherwise derives a form that
/// replaces it.
std::shared_ptr<const DirectWeights> direct_weights(const Layer& layer, Arithmetic arithmetic);

/// The extra steps that splitting outliers would add, as a share of all steps.
double outlier_share(const Layer& layer);

}  // namespace blocq::own
