#include "ops/support/permuted_axes.h"

#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

// An empty tensor stands for one that was left out.
bool is_given(const Tensor& input) { return input.defined() && input.size() > 0; }

}  // namespace

Ints permuted_axes(Ints axes, const Ints& order) {
  for (std::int64_t& axis : axes)
    axis = std::ranges::find(order, normalize_axis(axis, std::ssize(order))) - order.begin();
  return axes;
}

bool restate_axis_list(Restatement& result, Inputs inputs, std::size_t input, std::int64_t default_count,
                       const Ints& order) {
  Ints axes = axes_in_order(default_count);
  if (is_given(inputs[input])) {
    if (!inputs[input].data()) return false;
    axes = integers_of(inputs[input]);
  }
  result.inputs[input] = make_tensor({std::ssize(axes)}, permuted_axes(axes, order));
  return true;
}

bool restate_per_axis_lists(Restatement& result, Inputs inputs, std::size_t input, const Ints& order) {
  const Tensor& lists = inputs[input];
  if (!is_given(lists)) return true;
  const std::int64_t rank = std::ssize(order);
  if (!lists.data() || rank == 0 || lists.size() % rank != 0) return false;
  Tensor permuted(lists.type(), lists.shape());
  const std::size_t size = element_size(lists.type());
  for (std::int64_t i = 0; i < lists.size(); ++i) {
    const std::int64_t from = i - i % rank + order[i % rank];
    std::memcpy(permuted.data<std::byte>() + i * size, lists.data<std::byte>() + from * size, size);
  }
  result.inputs[input] = std::move(permuted);
  return true;
}

}  // namespace blocq
