#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

/// Zeroes one side of a diagonal.
class Trilu final : public Op {
 public:
  explicit Trilu(OpReader& reader) : keeps_upper_(reader.flag("upper", true)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_indices(type_at(inputs, 1), "k");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[0], 2);
    if (inputs.has(1)) require_one_element(inputs[1], "k");
    return {inputs[0].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    copy_elements(inputs[0], outputs[0]);
    const auto [matrices, rows, columns] = view_around(inputs[0].shape(), -2);
    const std::int64_t diagonal = std::clamp(inputs.has(1) ? integer_at(inputs[1]) : 0, -rows, columns);
    const std::size_t bytes = element_size(inputs[0].type());
    for (std::int64_t row = 0; row < matrices * rows; ++row) {
      const auto border =
          std::clamp<std::int64_t>(row % rows + diagonal + (keeps_upper_ ? 0 : 1), 0, columns);
      const std::int64_t first = row * columns + (keeps_upper_ ? 0 : border);
      std::memset(outputs[0].data<std::byte>() + first * bytes, 0,
                  (keeps_upper_ ? border : columns - border) * bytes);
    }
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  bool keeps_upper_;
};

const OpRegistration kRegistration = {{"Trilu", 1, 2, construct<Trilu>}};

}  // namespace
}  // namespace blocq
