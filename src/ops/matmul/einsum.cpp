// Einsum, as a chain of batched matrix products.

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/matmul/batched_product.h"
#include "ops/matmul/tiled_product.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

/// One character per axis: a letter, or for an axis of the ellipsis its distance from the ellipsis's end.
using Labels = std::string;
/// The size of each label.
using Sizes = std::array<std::int64_t, 128>;

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

Labels expand(std::string term, std::int64_t ellipsis_rank) {
  const std::size_t position = term.find(kEllipsis);
  if (position == Labels::npos) return term;
  Labels hidden;
  for (std::int64_t distance = ellipsis_rank; distance > 0; --distance) hidden += static_cast<char>(distance);
  return term.replace(position, kEllipsis.size(), hidden);
}

/// The labels that pass the test, without repeats.
Labels select(const Labels& labels, FunctionRef<bool(char)> passes) {
  Labels selected;
  for (const char label : labels) {
    if (!has(selected, label) && passes(label)) selected += label;
  }
  return selected;
}

Shape shape_of(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes[static_cast<std::size_t>(label)]);
  return shape;
}

struct Term {
  Tensor values;
  Labels labels;

  /// The values with their axes in `order`. A label that the term repeats takes the diagonal, and one that it
  /// lacks is broadcast.
  Tensor arranged(const Labels& order, const Sizes& sizes) const {
    const Shape shape = shape_of(order, sizes);
    if (order == labels && shape == values.shape()) return values;
    Tensor result(values.type(), shape);
    if (result.size() == 0) return result;
    const PerAxis own = broadcast_strides(values.shape(), values.rank());
    PerAxis strides{};
    for (std::size_t axis = 0; axis < labels.size(); ++axis) strides[order.find(labels[axis])] += own[axis];
    copy_strided(element_size(values.type()), shape, values.data(), strides, result.data(),
                 strides_of(shape));
    return result;
  }
};

/// Multiplies two terms and sums over each label that is not `needed`.
Term contract(const Term& a, const Term& b, const Labels& needed, const Sizes& sizes) {
  const Labels batch =
      select(a.labels, [&](char label) { return has(needed, label) && has(b.labels, label); });
  const Labels rows =
      select(a.labels, [&](char label) { return has(needed, label) && !has(b.labels, label); });
  const Labels columns =
      select(b.labels, [&](char label) { return has(needed, label) && !has(a.labels, label); });
  const Labels summed = select(a.labels + b.labels, [&](char label) { return !has(needed, label); });
  const auto matrices = [&](const Term& term, const Labels& outer, const Labels& inner) {
    const auto count = [&](const Labels& labels) { return element_count(shape_of(labels, sizes)); };
    return term.arranged(batch + outer + inner, sizes).reshaped({count(batch), count(outer), count(inner)});
  };
  const Tensor left = matrices(a, rows, summed);
  const Tensor right = matrices(b, summed, columns);
  Term result{Tensor(left.type(), shape_of(batch + rows + columns, sizes)), batch + rows + columns};
  BatchedProduct(left.shape(), right.shape()).run(left, {}, right, {}, result.values);
  return result;
}

Term summed_down_to(const Term& term, const Labels& needed, const Sizes& sizes) {
  if (std::ranges::all_of(term.labels, [&](char label) { return has(needed, label); })) return term;
  return contract(term, {cast(make_scalar(1), term.values.type()), ""}, needed, sizes);
}

class Einsum final : public Op {
 public:
  explicit Einsum(OpReader& reader) {
    std::string equation = reader.required<std::string>("equation");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    terms_.emplace_back();
    for (const char symbol : equation.substr(0, arrow)) {
      if (symbol == ',') {
        terms_.emplace_back();
      } else {
        terms_.back() += symbol;
      }
    }
    Labels letters;
    for (const std::string& term : terms_) letters += checked_letters(term);
    if (arrow == Labels::npos) {
      result_ = select(letters, [&](char label) { return letters.find(label) == letters.rfind(label); });
      std::ranges::sort(result_);
      result_.insert(0, kEllipsis);
      return;
    }
    result_ = equation.substr(arrow + 2);
    const Labels wanted = checked_letters(result_);
    if (select(wanted, [&](char label) { return has(letters, label); }) != wanted) {
      fail("the result ", quote(result_), " of the equation repeats a label, or has one that no input has");
    }
  }

  bool is_contraction() const override { return terms_.size() > 1; }

  std::int64_t macs(Inputs inputs) const override {
    const Binding binding = bind(inputs);
    Labels held = binding.inputs[0];
    std::int64_t total = 0;
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      const Labels both = select(held + binding.inputs[i], [](char /*label*/) { return true; });
      std::int64_t product = 1;
      for (const std::int64_t size : shape_of(both, binding.sizes))
        product = saturating_multiply(product, size);
      total = checked_add(total, product);
      held = select(both, [&](char label) { return has(binding.needed_after(i), label); });
    }
    return total;
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (inputs.size() != terms_.size())
      fail("the equation has ", terms_.size(), " terms for ", inputs.size(), " inputs");
    for (const DType type : inputs) require_type(type, inputs[0], "each input");
    require_numeric(inputs[0]);
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Binding binding = bind(inputs);
    return {shape_of(binding.result, binding.sizes)};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Binding binding = bind(inputs);
    const auto term = [&](std::size_t i, const Labels& others) {
      const Term whole{cast(inputs[i], product_type(inputs[i].type())), binding.inputs[i]};
      return summed_down_to(whole, binding.needed_after(i) + others, binding.sizes);
    };
    Term result = term(0, "");
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      result = contract(result, term(i, result.labels), binding.needed_after(i), binding.sizes);
    }
    cast_into(result.arranged(binding.result, binding.sizes), outputs[0]);
  }

 private:
  /// The equation on concrete shapes.
  struct Binding {
    std::vector<Labels> inputs;
    Labels result;
    Sizes sizes{};

    Labels needed_after(std::size_t input) const {
      Labels needed = result;
      while (++input < inputs.size()) needed += inputs[input];
      return needed;
    }
  };

  static Labels checked_letters(const std::string& term) {
    Labels letters = expand(term, 0);
    if (!std::ranges::all_of(letters, is_letter))
      fail("term ", quote(term), " of the equation may hold only letters and one ellipsis");
    return letters;
  }

  Binding bind(Inputs inputs) const {
    Binding binding;
    binding.sizes.fill(1);
    std::int64_t ellipsis_rank = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = inputs[i].shape();
      const std::int64_t hidden = std::ssize(shape) - std::ssize(expand(terms_[i], 0));
      const Labels& labels = binding.inputs.emplace_back(expand(terms_[i], hidden));
      if (labels.size() != shape.size())
        fail("term ", quote(terms_[i]), " does not fit an input of shape ", shape);
      ellipsis_rank = std::max(ellipsis_rank, hidden);
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        std::int64_t& size = binding.sizes[static_cast<std::size_t>(labels[axis])];
        if (size == 1) size = shape[axis];
        if (shape[axis] != size && shape[axis] != 1)
          fail("axis ", axis, " of input ", i, " has size ", shape[axis], ", but its label has size ", size);
      }
    }
    binding.result = expand(result_, ellipsis_rank);
    return binding;
  }

  Strings terms_;
  std::string result_;
};

const OpRegistration kRegistration = {{"Einsum", 1, kVariadic, construct<Einsum>}};

}  // namespace
}  // namespace blocq
