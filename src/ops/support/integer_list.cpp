#include "ops/support/integer_list.h"

#include <set>

#include "base/dtype.h"
#include "ops/support/checks.h"

namespace blocq {

IntegerList::IntegerList(OpReader& reader, std::string_view name, std::size_t input, int input_since_opset)
    : IntegerList(name, input) {
  if (reader.opset() >= input_since_opset) return;
  if (const auto* values = reader.find<Ints>(name)) attribute_ = make_tensor({std::ssize(*values)}, *values);
}

void IntegerList::check_type(InputTypes inputs) const { require_indices(type_at(inputs, input_), name_); }

const Tensor& IntegerList::required(Inputs inputs) const {
  const Tensor& list = find(inputs);
  if (!list.defined()) fail(quote(name_), " is required but missing");
  return list;
}

Ints IntegerList::find_constant(const InputFacts& inputs) const {
  const Tensor* list = attribute_.defined() ? &attribute_ : inputs.constant(input_);
  return list ? integers_of(*list) : Ints{};
}

std::uint64_t axis_set(const Tensor& axes, std::int64_t rank) {
  std::uint64_t set = 0;
  for (std::int64_t i = 0; i < axes.size(); ++i)
    set |= std::uint64_t{1} << normalize_axis(integer_at(axes, i), rank);
  return set;
}

ShapeFacts without_axes(ShapeFacts data, const Ints& axes) {
  if (!data.exact || axes.empty()) return {};
  // As in axis_set(), an axis may be listed twice.
  std::set<std::int64_t> dropped;
  for (const std::int64_t axis : axes) {
    if (axis < -data.min_rank || axis >= data.min_rank) return {};
    dropped.insert(normalize_axis(axis, data.min_rank));
  }
  return ShapeFacts::of_rank(data.min_rank - std::ssize(dropped), data.size);
}

}  // namespace blocq
