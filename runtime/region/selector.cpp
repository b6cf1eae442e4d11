#include "runtime/region/selector.h"

#include "runtime/dnnl/module.h"

namespace blocq {

std::unique_ptr<Step> select_contraction_step(const StepRequest& request) {
  return onednn::make_contraction_step(request);
}

Layout RuntimeSelector::weight_layout(const Contraction& op, DType weight_type,
                                      const Shape& logical_shape) const {
  return onednn::weight_layout(op, weight_type, logical_shape, target_);
}

}  // namespace blocq
