#pragma once

#include <optional>

#include "runtime/dnnl/conv/problem.h"
#include "runtime/dnnl/primitive.h"

namespace blocq::onednn {

/// One forward convolution to ask oneDNN for.
struct Convolution {
  ConvProblem problem;
  DType result_type = DType::Float32;
  bool has_bias = false;
  dnnl::primitive_attr attributes = base_attributes();

  /// Empty if oneDNN has no kernel. Without `weight`, the kernel chooses the weight's layout.
  dnnl::primitive_desc describe(const std::optional<Descriptor>& weight = std::nullopt) const;
};

/// The data or result of a problem, channels-last.
Descriptor activation_descriptor(const Shape& dims, DType type);

/// A weight descriptor as a layout over the axes of `op`'s weight, with G in front if it has groups. Empty if
/// no layout string can express it.
std::optional<Layout> layout_of(const Descriptor& weight, const ConvProblem& problem, const Contraction& op);

}  // namespace blocq::onednn
