#include "rewrite/sizes.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/dtype.h"
#include "base/limits.h"
#include "ir/traits.h"
#include "ops/support/cast.h"

namespace blocq {
namespace {

constexpr std::int64_t kLongestList = limits::kMaxRank;
constexpr std::int64_t kLargestFactor = 1 << 20;

/// A tensor of sizes.
struct List {
  DType type = DType::Int64;
  Shape shape;
  std::vector<Size> sizes;

  static std::optional<List> of(const Tensor& tensor) {
    if (tensor.size() > kLongestList || (tensor.type() != DType::Int64 && tensor.type() != DType::Bool))
      return std::nullopt;
    List list{tensor.type(), tensor.shape()};
    for (const std::int64_t number : integers_of(cast(tensor, DType::Int64)))
      list.sizes.push_back(Size::constant(number));
    return list;
  }

  bool is_constant() const { return std::ranges::all_of(sizes, &Size::is_constant); }

  Tensor constant() const {
    Ints numbers;
    for (const Size& size : sizes) numbers.push_back(size.times);
    return cast(make_tensor(shape, numbers), type);
  }
};

class Tracer {
 public:
  explicit Tracer(const GraphView& graph) : graph_(graph) {}

  std::optional<List> trace(ValueId value) {
    if (const Tensor* constant = graph_.constant(value)) return List::of(*constant);
    const Node* node = graph_.producer(value);
    if (!node || node->outputs.size() != 1 || node->op->has_dynamic_shapes() || --visits_left_ < 0)
      return std::nullopt;
    if (node->op->traits().runs_every_call) return std::nullopt;
    if (node->op->is("Shape")) return trace_shape(*node);
    std::vector<List> inputs;
    for (const ValueId input : node->inputs) {
      std::optional<List> list = trace(input);
      if (!list) return std::nullopt;
      inputs.push_back(std::move(*list));
    }
    if (std::ranges::all_of(inputs, &List::is_constant)) return evaluate(*node->op, inputs, {0, 0});
    const Movement movement = node->op->traits().movement;
    if (node->op->is("Where")) return evaluate(*node->op, inputs, {1, 3});
    if (movement == Movement::Joins) return evaluate(*node->op, inputs, {0, inputs.size()});
    if (node->op->is_view() || movement == Movement::Selects) return evaluate(*node->op, inputs, {0, 1});
    if (node->op->is("Equal")) return compare(*node->op, inputs);
    return is_any(*node->op, {"Mul", "Div"}) ? scale(*node->op, inputs[0], inputs[1]) : std::nullopt;
  }

 private:
  std::optional<List> trace_shape(const Node& node) {
    const ValueId of = node.inputs[0];
    const ShapeFacts facts = graph_.facts(of);
    if (graph_.type_of(of) == DType::Int64) {
      if (const auto list = trace(of))
        return List::of(node.op->evaluate(std::vector{placeholder(list->type, list->shape)})[0]);
    }
    if (!facts.exact) return std::nullopt;
    const auto place = [&](std::string_view name, std::int64_t otherwise) {
      const std::int64_t axis = integer_attribute(node, name, otherwise);
      return std::clamp<std::int64_t>(axis < 0 ? axis + facts.min_rank : axis, 0, facts.min_rank);
    };
    List list;
    for (std::int64_t axis = place("start", 0); axis < place("end", facts.min_rank); ++axis)
      list.sizes.push_back({of, axis});
    list.shape = {std::ssize(list.sizes)};
    return list;
  }

  /// Runs the operator. The inputs in the range `moved` may hold symbolic sizes, since the operator only
  /// moves their elements: each is replaced by an index and looked up in the result. The others must be
  /// constant.
  static std::optional<List> evaluate(const Op& op, const std::vector<List>& inputs,
                                      std::pair<std::size_t, std::size_t> moved) {
    std::vector<Size> all;
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i < moved.first || i >= moved.second) {
        if (!inputs[i].is_constant()) return std::nullopt;
        tensors.push_back(inputs[i].constant());
        continue;
      }
      Ints numbers(inputs[i].sizes.size());
      std::iota(numbers.begin(), numbers.end(), std::ssize(all));
      tensors.push_back(make_tensor(inputs[i].shape, numbers));
      all.insert(all.end(), inputs[i].sizes.begin(), inputs[i].sizes.end());
    }
    if (element_count(op.result_shapes(tensors)[0]) > kLongestList) return std::nullopt;
    std::optional<List> result = List::of(op.evaluate(tensors)[0]);
    if (result && moved.first != moved.second) {
      for (Size& size : result->sizes) size = all.at(size.times);
    }
    return result;
  }

  /// Traces Equal with negative constants, which no size can equal. Exporters compare an Expand's shape with
  /// -1 this way.
  static std::optional<List> compare(const Op& equal, std::vector<List> inputs) {
    const auto is_negative = [](const Size& size) { return size.is_constant() && size.times < 0; };
    if (!std::ranges::all_of(inputs[1].sizes, is_negative)) return std::nullopt;
    std::ranges::replace_if(inputs[0].sizes, std::not_fn(&Size::is_constant), Size::constant(0));
    return evaluate(equal, inputs, {0, 0});
  }

  static std::optional<List> scale(const Op& op, List list, List number) {
    if (op.is("Mul") && list.is_constant()) std::swap(list, number);
    if (list.sizes.size() != 1 || number.sizes.size() != 1 || !number.is_constant()) return std::nullopt;
    Size& size = list.sizes[0];
    const std::int64_t factor = number.sizes[0].times;
    if (factor < 1 || factor > kLargestFactor || size.times != 1 || size.over != 1) return std::nullopt;
    (op.is("Mul") ? size.times : size.over) = factor;
    if (number.shape.size() > list.shape.size()) list.shape = number.shape;
    return list;
  }

  const GraphView& graph_;
  /// Bounds the search, so that a rule takes constant time.
  int visits_left_ = 256;
};

}  // namespace

std::optional<std::vector<Size>> sizes_in(const GraphView& graph, ValueId list) {
  try {
    const std::optional<List> traced = Tracer(graph).trace(list);
    return traced ? std::optional(traced->sizes) : std::nullopt;
  } catch (const Error&) {
    // An invalid node reports its own error when it is planned.
    return std::nullopt;
  }
}

std::optional<Size> size_in(const GraphView& graph, ValueId list) {
  const auto sizes = sizes_in(graph, list);
  return sizes && sizes->size() == 1 ? std::optional(sizes->front()) : std::nullopt;
}

}  // namespace blocq
