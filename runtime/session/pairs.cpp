#include "runtime/session/pairs.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/session/feeds.h"

namespace blocq {
namespace {

constexpr std::string_view kPresent = "present";

Pair make_pair(const Model& model, std::size_t input, std::size_t output) {
  const bool appends = std::ranges::count(model.program->caches(), CachePair{input, output}) > 0;
  return {input, output, appends,
          appends || model.portable.declared_outputs[output].name.starts_with(kPresent)};
}

/// The size that a symbol has in one of `shapes`.
std::optional<std::int64_t> size_of(const Model& model, const std::string& symbol,
                                    const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    const auto& declared = model.inputs[index_of(model.inputs, name, "input")].shape;
    for (std::size_t axis = 0; declared && axis < std::min(declared->size(), shape.size()); ++axis) {
      if (!symbol.empty() && (*declared)[axis].symbol == symbol) return shape[axis];
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Pair> usual_pairs(const Model& model) {
  std::vector<Pair> pairs;
  const std::vector<ValueInfo>& outputs = model.portable.declared_outputs;
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    if (!outputs[output].name.starts_with(kPresent)) continue;
    const std::string rest = outputs[output].name.substr(kPresent.size());
    const auto input = std::ranges::find_if(model.inputs, [&](const ValueInfo& info) {
      return info.type == outputs[output].type &&
             (info.name == "past_key_values" + rest || info.name == "past" + rest);
    });
    if (input != model.inputs.end()) pairs.push_back(make_pair(model, input - model.inputs.begin(), output));
  }
  return pairs;
}

std::vector<Pair> named_pairs(const Model& model, const StatePairs& names) {
  std::vector<Pair> pairs;
  const std::vector<ValueInfo>& outputs = model.portable.declared_outputs;
  for (const auto& [output, input] : names) {
    const Pair pair =
        make_pair(model, index_of(model.inputs, input, "input"), index_of(outputs, output, "output"));
    if (std::ranges::count(pairs, pair.input, &Pair::input) > 0)
      fail("input ", quote(input), " is paired twice");
    if (outputs[pair.output].type != model.inputs[pair.input].type) {
      fail("output ", quote(output), " is ", outputs[pair.output].type, ", but input ", quote(input), " is ",
           model.inputs[pair.input].type);
    }
    pairs.push_back(pair);
  }
  return pairs;
}

std::optional<std::size_t> cache_switch(const Model& model) {
  const auto input = std::ranges::find(model.inputs, "use_cache_branch", &ValueInfo::name);
  if (input == model.inputs.end() || input->type != DType::Bool) return std::nullopt;
  return input - model.inputs.begin();
}

std::optional<Shape> starting_shape(const Model& model, const Pair& pair, const InputShapes& others) {
  const auto& before = model.inputs[pair.input].shape;
  const auto& after = model.portable.declared_outputs[pair.output].shape;
  if (!before) return std::nullopt;
  Shape shape;
  for (const Dim& dim : *before) {
    const std::size_t axis = shape.size();
    const bool grows = after && after->size() == before->size() && !dim.symbol.empty() &&
                       (*after)[axis].symbol != dim.symbol;
    // An unknown size starts at 0 on an axis that grows (for a cache, all but the batch), and at 1 elsewhere.
    const std::int64_t otherwise = (pair.is_cache ? axis > 0 : grows) ? 0 : 1;
    shape.push_back(dim.known() ? dim.size : size_of(model, dim.symbol, others).value_or(otherwise));
  }
  return shape;
}

}  // namespace blocq
