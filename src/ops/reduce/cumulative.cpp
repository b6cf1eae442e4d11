// CumSum and CumProd.
#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/numbers.h"
#include "ops/support/walk.h"

namespace blocq {
namespace {

class Cumulative final : public Op {
 public:
  explicit Cumulative(OpReader& reader)
      : multiplies_(reader.type() == "CumProd"),
        exclusive_(reader.flag("exclusive", false)),
        reverse_(reader.flag("reverse", false)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0]);
    require_integer(inputs[1], "the axis");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_one_element(inputs[1], "the axis");
    return {inputs[0].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const AxisView view = view_around(inputs[0].shape(), integer_at(inputs[1]));
    const DType type = widened_type(inputs[0].type());
    Tensor values = type == outputs[0].type() ? outputs[0] : Tensor(type, outputs[0].shape());
    cast_into(inputs[0], values);
    with_widened_type(type, [&]<class T>(T) {
      parallel_for(view.outer * view.inner, divide_up(kElementGrain, view.size),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t line = begin; line < end; ++line)
                       accumulate(values.data<T>() + view.line_start(line), view);
                   });
    });
    if (type != outputs[0].type()) cast_into(values, outputs[0]);
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  template <class T>
  void accumulate(T* line, const AxisView& view) const {
    T total = multiplies_ ? 1 : 0;
    for (std::int64_t step = 0; step < view.size; ++step) {
      T& element = line[(reverse_ ? view.size - 1 - step : step) * view.inner];
      const T next = multiplies_ ? Times()(total, element) : Plus()(total, element);
      element = exclusive_ ? total : next;
      total = next;
    }
  }

  bool multiplies_;
  bool exclusive_;
  bool reverse_;
};

const OpRegistration kRegistration = {
    {"CumSum", 2, 2, construct<Cumulative>},
    {"CumProd", 2, 2, construct<Cumulative>},
};

}  // namespace
}  // namespace blocq
