#pragma once

#include <string>
#include <vector>

#include "blocq/compare.h"

namespace blocq::cli {

/// What `blocq compare` reports.
struct Comparison {
  bool made_up_inputs = false;
  std::vector<LayerComparison> layers;
  /// Empty without a float model.
  std::vector<QuantizationError> errors;

  bool within_contract() const;
};

std::string comparison_text(const Comparison& comparison);

}  // namespace blocq::cli
