#include "ops/attention/mask_index.h"

#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kIndex, kKey, kPast };

class MaskFromIndex final : public Op {
 public:
  explicit MaskFromIndex(float hidden)
      : Op(fused_spec("MaskFromIndex", {{"hidden", hidden}})), hidden_(hidden) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_type(inputs[kIndex], DType::Int32, "mask_index");
    return {DType::Float32};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& index = inputs[kIndex].shape();
    if (index.size() == 2) return {{index[0], 1, 1, index[1]}};
    if (index.size() == 3) return {{index[0], 1, index[1], index[2]}};
    if (index.size() != 1 || !inputs.has(kKey)) fail("a mask_index of shape ", index, " is not supported");
    require_min_rank(inputs[kKey], 3, "K");
    if (inputs.has(kPast)) require_rank(inputs[kPast], 4, "the past");
    const std::int64_t batch = inputs[kKey].shape()[0];
    const std::int64_t keys =
        checked_add(inputs[kKey].shape().end()[-2], inputs.has(kPast) ? inputs[kPast].shape()[2] : 0);
    if (index == Shape{batch} || index == Shape{checked_multiply(2, batch)} ||
        index == Shape{checked_add(checked_multiply(3, batch), 2)})
      return {{batch, 1, 1, keys}};
    fail("mask_index ", index, " does not fit a batch of ", batch, " with ", keys, " keys");
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(4);
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const auto* index = inputs[kIndex].data<std::int32_t>();
    const std::int64_t batch = outputs[0].shape()[0];
    const std::int64_t keys = outputs[0].shape()[3];
    const auto is_seen = [&](std::int64_t i) {
      if (inputs[kIndex].rank() > 1) return index[i] > 0 || keys == 1;
      return i % keys < index[i / keys] &&
             (inputs[kIndex].size() != 2 * batch || i % keys >= index[batch + i / keys]);
    };
    for (std::int64_t i = 0; i < outputs[0].size(); ++i)
      outputs[0].data<float>()[i] = is_seen(i) ? 0 : hidden_;
  }

 private:
  float hidden_;
};

std::unique_ptr<Op> read_mask(OpReader& reader) {
  return std::make_unique<MaskFromIndex>(reader.required<float>("hidden"));
}

const OpRegistration kRegistration = {fused_definition("MaskFromIndex", 1, 3, read_mask)};

}  // namespace

OpPtr make_mask_from_index(float hidden) { return std::make_shared<MaskFromIndex>(hidden); }

bool is_mask_from_index(const Op& op) { return dynamic_cast<const MaskFromIndex*>(&op) != nullptr; }

}  // namespace blocq
