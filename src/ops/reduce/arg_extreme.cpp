#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/grain.h"
#include "ops/support/numbers.h"
#include "ops/support/shapes.h"
#include "simd/rows.h"

namespace blocq {
namespace {

/// ArgMax and ArgMin. Like NumPy, both point at a NaN if there is one.
class ArgExtreme final : public Op {
 public:
  explicit ArgExtreme(OpReader& reader)
      : axis_(reader.integer("axis", 0)),
        largest_(reader.type() == "ArgMax"),
        keeps_axis_(reader.flag("keepdims", true)),
        last_(reader.flag("select_last_index", false)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0]);
    return {DType::Int64};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = inputs[0].shape();
    if (shape.empty()) return {shape};
    const auto axis = shape.begin() + normalize_axis(axis_, inputs[0].rank());
    if (*axis == 0) fail("axis ", axis_, " of shape ", shape, " is empty");
    *axis = 1;
    if (!keeps_axis_) shape.erase(axis);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor wide = cast(inputs[0], widened_type(inputs[0].type()));
    const AxisView view = wide.rank() == 0 ? AxisView{1, 1, 1} : view_around(wide.shape(), axis_);
    with_widened_type(wide.type(), [&]<class T>(T) {
      parallel_for(outputs[0].size(), divide_up(kElementGrain, view.size),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) {
                       outputs[0].data<std::int64_t>()[i] = search(wide.data<T>() + view.line_start(i), view);
                     }
                   });
    });
  }

 private:
  template <class T>
  std::int64_t search(const T* line, const AxisView& view) const {
    if constexpr (std::is_same_v<T, float>) {
      if (view.inner == 1 && !last_) {
        float wanted = 0;
        simd::reduce_rows(largest_ ? simd::Binary::Max : simd::Binary::Min, line, 1, 0, view.size, &wanted);
        if (!std::isnan(wanted)) return std::find(line, line + view.size, wanted) - line;
      }
    }
    std::int64_t best = last_ ? view.size - 1 : 0;
    T extreme = line[best * view.inner];
    for (std::int64_t step = 1; step < view.size && !std::isnan(extreme); ++step) {
      const std::int64_t position = last_ ? view.size - 1 - step : step;
      const T value = line[position * view.inner];
      if (largest_ ? value <= extreme : value >= extreme) continue;
      best = position;
      extreme = value;
    }
    return best;
  }

  std::int64_t axis_;
  bool largest_;
  bool keeps_axis_;
  bool last_;
};

const OpRegistration kRegistration = {
    {"ArgMax", 1, 1, construct<ArgExtreme>},
    {"ArgMin", 1, 1, construct<ArgExtreme>},
};

}  // namespace
}  // namespace blocq
