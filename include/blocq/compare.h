#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq {

/// How one offloaded layer differs from its twin on the fallback, given the same input.
struct LayerComparison {
  std::string name;
  std::string op;
  std::string kernel;
  DType output_type = DType::Undefined;
  std::int64_t elements = 0;
  /// How many of the elements are not the same.
  std::int64_t differing = 0;
  /// In quantization steps for an integer output, and as a share of the largest value for a float one.
  double largest_difference = 0;
  /// Whether the numerical contract allows every difference: each rounding at most one step off, and a float
  /// within 1e-5 of the largest value.
  bool within_contract = true;
  /// The pairs of neighbouring weights whose products with this input overflow 16 bits. Without VNNI, other
  /// engines saturate there and return wrong sums; Blocq does not.
  std::int64_t saturating_pairs = 0;
};

/// What quantizing one conv or dense costs. Each figure is the norm of an error over that of the float
/// values.
struct QuantizationError {
  std::string name;
  /// Of the layer's product, when only its own input and weight are quantized.
  double error = 0;
  double input_error = 0;
  double weight_error = 0;
};

/// One entry per offloaded layer, in the order in which they run. Every layer gets the fallback's input, so
/// differences do not spread.
BLOCQ_API std::vector<LayerComparison> compare_layers(const Session& session, const Feeds& feeds);

/// Ranks the quantized layers with constant weights, largest error first. `feeds` are for `float_model`.
/// Layers are paired by their weights, not their names; one without a counterpart is left out, and it is an
/// error if none has one.
BLOCQ_API std::vector<QuantizationError> rank_quantization_errors(const Session& session,
                                                                  const Session& float_model,
                                                                  const Feeds& feeds);

}  // namespace blocq
