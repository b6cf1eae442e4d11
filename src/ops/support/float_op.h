#pragma once

#include "ir/op.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"

namespace blocq {

/// The base of operators on floating tensors whose outputs have the type of input 0. `Derived` has
/// `template <class T> void compute(Inputs, Outputs) const`, which sees every floating tensor as float or
/// double.
template <class Derived>
class FloatOp : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != DType::Undefined) require_floating(inputs[i], str("input ", i));
    }
    return Op::result_types(inputs);
  }

  void run(Inputs inputs, Outputs outputs) const final {
    const DType type = computing_type(inputs[0].type());
    run_in_float(type, inputs, outputs, [&](Inputs in, Outputs out) {
      const auto& self = static_cast<const Derived&>(*this);
      if (type == DType::Float64) {
        self.template compute<double>(in, out);
      } else {
        self.template compute<float>(in, out);
      }
    });
  }

 private:
  FloatOp() = default;
  friend Derived;
};

}  // namespace blocq
