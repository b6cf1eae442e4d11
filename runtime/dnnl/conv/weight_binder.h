#pragma once

#include <string>

#include "base/function_ref.h"
#include "runtime/dnnl/conv/convolution.h"

namespace blocq::onednn {

/// Binds a convolution to a form of its weight.
class WeightBinder {
 public:
  /// `form` names the way in which the primitive's weights are derived from the node's, and is empty if they
  /// are the node's own. `best` is oneDNN's first choice of kernel and layout.
  WeightBinder(const StepRequest& request, const Convolution& convolution, dnnl::primitive_desc best,
               std::string form);

  /// `best`, or the same kernel on a layout that the weight has already.
  const dnnl::primitive_desc& description() const { return description_; }
  std::string layout_text() const;
  /// The bytes that the kernel reads for term `index`. `plain` gives them in logical order, and is called
  /// only on first use.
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
