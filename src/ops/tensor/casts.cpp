#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

/// Cast, and CastLike, which takes the type from its second input.
class Cast final : public Op {
 public:
  explicit Cast(OpReader& reader) {
    // These two concern float8 only.
    reader.ignore("saturate");
    reader.ignore("round_mode");
    if (reader.type() == "Cast") to_ = dtype_attribute(reader.required<std::int64_t>("to"), "to");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    return {inputs.size() > 1 ? inputs[1] : to_};
  }
  void run(Inputs inputs, Outputs outputs) const override { cast_into(inputs[0], outputs[0]); }

  Traits traits() const override {
    return {.elementwise = is("Cast") ? Elementwise::AllInputs : Elementwise::No, .keeps_rank = true};
  }

 private:
  DType to_ = DType::Undefined;
};

class BitCast final : public Op {
 public:
  explicit BitCast(OpReader& reader) : to_(dtype_attribute(reader.required<std::int64_t>("to"), "to")) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (bit_width(inputs[0]) != bit_width(to_))
      fail(inputs[0], " and ", to_, " differ in their number of bits");
    return {to_};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    // 4-bit integers are stored sign-extended and a bool must be 0 or 1, so these cannot keep their bytes.
    if (bit_width(to_) == 4 || to_ == DType::Bool) return cast_into(inputs[0], outputs[0]);
    copy_elements(inputs[0], outputs[0]);
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  static std::size_t bit_width(DType type) {
    return type == DType::Int4 || type == DType::UInt4 ? 4 : 8 * element_size(type);
  }

  DType to_;
};

const OpRegistration kRegistration = {
    {"Cast", 1, 1, construct<Cast>},
    {"CastLike", 2, 2, construct<Cast>},
    {"BitCast", 1, 1, construct<BitCast>},
};

}  // namespace
}  // namespace blocq
