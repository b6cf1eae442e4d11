#pragma once

#include <optional>
#include <string>

#include "base/function_ref.h"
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

/// A weight descriptor as a layout over the axes of `op`'s weight, with G in front if it has groups.
/// Empty if the grammar cannot say it.
std::optional<Layout> layout_of(const Descriptor& weight, const ConvProblem& problem, const Contraction& op);

/// Binds a convolution to a form of its weight.
class WeightBinder {
 public:
  /// `form` names the way in which the weights are derived from the node's. Empty means that they are the
  /// same.
  WeightBinder(const StepRequest& request, const Convolution& convolution, dnnl::primitive_desc best,
               std::string form);

  /// `best`, or the same kernel on a layout that the weight has already.
  const dnnl::primitive_desc& description() const { return description_; }
  std::string layout_text() const;
  /// The bytes that the kernel reads. `plain` gives them in logical order, and is called only on first use.
  Tensor weight(std::size_t index, FunctionRef<Tensor()> plain) const;

 private:
  bool reads_stored_weight(const Descriptor& descriptor) const;
  std::string key(const Descriptor& descriptor, std::size_t index) const;

  const StepRequest& request_;
  ConvProblem problem_;
  dnnl::primitive_desc description_;
  std::string form_;
};

}  // namespace blocq::onednn
