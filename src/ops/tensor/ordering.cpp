// TopK and Unique, which sort. NaN ranks above every number, and equal elements keep their order.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <optional>

#include "base/memory.h"
#include "base/memory_budget.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/numbers.h"
#include "ops/support/walk.h"
#include "ops/tensor/gather.h"

namespace blocq {
namespace {

/// An unsigned number that orders as its element does, so that one sort serves every type.
using Key = std::uint64_t;

template <class T>
Key key_of(T value) {
  constexpr Key kSign = Key{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~Key{0};
    const auto bits = std::bit_cast<Key>(value + 0.0);  // Adding zero turns -0 into 0.
    return bits >= kSign ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? wrapping(value) ^ kSign : wrapping(value);
  }
}

std::vector<Key> keys_of(const Tensor& tensor) {
  const Tensor wide = cast(tensor, widened_type(tensor.type()));
  const MemoryCharge table(wide.size() * sizeof(Key));
  std::vector<Key> keys(wide.size());
  with_widened_type(wide.type(),
                    [&]<class T>(T) { std::ranges::transform(wide.elements<T>(), keys.begin(), key_of<T>); });
  return keys;
}

class TopK final : public Op {
 public:
  explicit TopK(OpReader& reader)
      : axis_(reader.integer("axis", -1)), largest_(reader.flag("largest", true)) {
    reader.ignore("sorted");  // Any order will do where it is 0.
    if (reader.opset() < 10) count_ = make_scalar(reader.required<std::int64_t>("k"));
  }

  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0]);
    if (!count_.defined()) require_integer(type_at(inputs, 1), "K");
    return {inputs[0], DType::Int64};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Tensor& given = count_.defined() ? count_ : inputs[1];
    require_one_element(given, "K");
    Shape shape = inputs[0].shape();
    std::int64_t& size = shape[normalize_axis(axis_, inputs[0].rank())];
    const std::int64_t count = integer_at(given);
    if (count < 0 || count > size) fail("K is ", count, ", but the axis has ", size, " elements");
    size = count;
    return {spec().output_count, shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const std::vector<Key> keys = keys_of(inputs[0]);
    const AxisView from = view_around(inputs[0].shape(), axis_);
    const AxisView to = view_around(outputs[0].shape(), axis_);
    const std::size_t bytes = element_size(inputs[0].type());
    parallel_for(
        from.outer * from.inner, divide_up(kElementGrain, from.size),
        [&](std::int64_t begin, std::int64_t end) {
          const MemoryCharge table(from.size * sizeof(Ranked));
          std::vector<Ranked> ranked(from.size);
          for (std::int64_t line = begin; line < end; ++line) {
            const std::int64_t source = from.line_start(line);
            rank(&keys[source], from.inner, to.size, ranked);
            for (std::int64_t i = 0, target = to.line_start(line); i < to.size; ++i, target += to.inner) {
              const std::int64_t index = ranked[i].second;
              std::memcpy(outputs[0].data<std::byte>() + target * bytes,
                          inputs[0].data<std::byte>() + (source + index * from.inner) * bytes, bytes);
              if (outputs.size() > 1) outputs[1].data<std::int64_t>()[target] = index;
            }
          }
        });
  }

 private:
  using Ranked = std::pair<Key, std::int64_t>;

  void rank(const Key* keys, std::int64_t step, std::int64_t count, std::vector<Ranked>& ranked) const {
    for (std::int64_t i = 0; i < std::ssize(ranked); ++i)
      ranked[i] = {largest_ ? ~keys[i * step] : keys[i * step], i};
    std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
  }

  std::int64_t axis_;
  bool largest_;
  Tensor count_;
};

class Unique final : public DynamicOp {
 public:
  explicit Unique(OpReader& reader) : sorted_(reader.flag("sorted", true)) {
    if (const auto* axis = reader.find<std::int64_t>("axis")) axis_ = *axis;
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    return {inputs[0], DType::Int64, DType::Int64, DType::Int64};
  }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    const Tensor data = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
    const auto [outer, size, inner] = view_around(data.shape(), axis_.value_or(0));
    Tensor inverse(DType::Int64, {size});
    const Tensor slices = transposed(data.reshaped({outer, size, inner}), Ints{1, 0, 2});
    std::vector<Ints> groups = equal_slices(keys_of(slices), size, outer * inner);
    if (!sorted_) std::sort(groups.begin(), groups.end());

    Tensor firsts(DType::Int64, {std::ssize(groups)});
    Tensor counts(DType::Int64, firsts.shape());
    for (std::int64_t i = 0; i < firsts.size(); ++i) {
      firsts.data<std::int64_t>()[i] = groups[i][0];
      counts.data<std::int64_t>()[i] = std::ssize(groups[i]);
      for (const std::int64_t member : groups[i]) inverse.data<std::int64_t>()[member] = i;
    }
    std::vector<Tensor> results = {gathered(data, firsts, axis_.value_or(0)), firsts, inverse, counts};
    results.resize(spec().output_count);
    return results;
  }

 private:
  /// The positions of each distinct slice, with the least slice first.
  static std::vector<Ints> equal_slices(const std::vector<Key>& keys, std::int64_t count,
                                        std::int64_t length) {
    const auto less = [&](std::int64_t a, std::int64_t b) {
      return std::ranges::lexicographical_compare(std::span(keys).subspan(a * length, length),
                                                  std::span(keys).subspan(b * length, length));
    };
    const MemoryCharge tables(count * (2 * sizeof(std::int64_t) + sizeof(Ints)));
    Ints order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), less);
    std::vector<Ints> groups;
    for (const std::int64_t position : order) {
      if (groups.empty() || less(groups.back()[0], position)) groups.emplace_back();
      groups.back().push_back(position);
    }
    return groups;
  }

  bool sorted_;
  std::optional<std::int64_t> axis_;
};

const OpRegistration kRegistration = {
    {"TopK", 1, 2, construct<TopK>, 2},
    {"Unique", 1, 1, construct<Unique>, 4},
};

}  // namespace
}  // namespace blocq
