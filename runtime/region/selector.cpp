#include "runtime/region/selector.h"

#include "runtime/dnnl/module.h"
#ifdef __x86_64__
#include "runtime/x86/select.h"
#endif

namespace blocq {

std::unique_ptr<Step> select_contraction_step(const StepRequest& request) {
#ifdef __x86_64__
  if (request.int8_kernels == Int8Kernels::Auto) {
    if (std::unique_ptr<Step> step = x86::make_contraction_step(request)) return step;
  }
#endif
  return onednn::make_contraction_step(request);
}

Layout RuntimeSelector::weight_layout(const Contraction& op, DType weight_type,
                                      const Shape& logical_shape) const {
#ifdef __x86_64__
  if (int8_kernels_ == Int8Kernels::Auto) {
    if (std::optional<Layout> layout = x86::weight_layout(op, weight_type, logical_shape, target_))
      return *layout;
  }
#endif
  return onednn::weight_layout(op, weight_type, logical_shape, target_);
}

}  // namespace blocq
