#include "base/dtype.h"
#include "base/limits.h"
#include "ir/registry.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

/// PyTorch's Tensor.unfold: the chosen axis indexes the sliding windows, and a new last axis the elements of
/// each.
class UnfoldTensor final : public Op {
 public:
  explicit UnfoldTensor(OpReader& reader)
      : axis_(reader.integer("dim", -1)),
        size_(reader.required<std::int64_t>("size")),
        step_(reader.integer("step", 1)) {
    if (size_ < 1 || step_ < 1)
      fail("attributes 'size' and 'step' are ", size_, " and ", step_, ", but must be positive");
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = inputs[0].shape();
    if (inputs[0].rank() >= limits::kMaxRank)
      fail("its result would be past the limit of ", limits::kMaxRank, " axes");
    std::int64_t& length = shape[normalize_axis(axis_, inputs[0].rank())];
    if (size_ > length) fail("a window of ", size_, " does not fit axis ", axis_, " of shape ", shape);
    length = (length - size_) / step_ + 1;
    shape.push_back(size_);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    const Shape& shape = outputs[0].shape();
    PerAxis strides = strides_of(inputs[0].shape());
    strides[inputs[0].rank()] = strides[axis];
    // With a single window the step is unused, and may be large enough to overflow the stride.
    strides[axis] *= shape[axis] == 1 ? 0 : step_;
    copy_strided(element_size(inputs[0].type()), shape, inputs[0].data(), strides, outputs[0].data(),
                 strides_of(shape));
  }

 private:
  std::int64_t axis_;
  std::int64_t size_;
  std::int64_t step_;
};

const OpRegistration kRegistration = {{"UnfoldTensor", 1, 1, construct<UnfoldTensor>, 1, kMicrosoftDomain}};

}  // namespace
}  // namespace blocq
