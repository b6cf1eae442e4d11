#include "runtime/session/feeds.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace blocq {
namespace {

bool stands_for_scalar(const ValueInfo& declared, const Shape& shape) {
  return declared.shape && declared.shape->empty() && shape.size() == 1 && shape[0] == 1;
}

bool fits(const ValueInfo& declared, const Shape& shape) {
  if (stands_for_scalar(declared, shape)) return true;
  return !declared.shape || std::ranges::equal(*declared.shape, shape, [](const Dim& dim, std::int64_t size) {
    return !dim.known() || dim.size == size;
  });
}

std::string expectation(const ValueInfo& declared) {
  return str(declared.type, ' ', declared.shape ? to_string(*declared.shape) : "of any shape");
}

std::int64_t assumed_size(const std::vector<Dim>& dims, std::size_t axis, std::int64_t extent) {
  if (axis == 0 || extent == 1) return 1;
  const bool channels = axis == 1 && dims.size() >= 4 && !dims.back().known();
  return channels ? 3 : extent;
}

}  // namespace

void check_inputs(const std::vector<ValueInfo>& declared, std::span<const Tensor> inputs) {
  if (inputs.size() != declared.size())
    fail("the model takes ", declared.size(), " inputs, but got ", inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& given = inputs[i];
    if (given.type() != declared[i].type || !fits(declared[i], given.shape())) {
      fail("input ", quote(declared[i].name), ": expected ", expectation(declared[i]), ", got ", given.type(),
           ' ', given.shape());
    }
    if (given.size() > 0 && !given.data())
      fail("input ", quote(declared[i].name), ": its data pointer is null");
  }
}

std::vector<Tensor> with_true_scalars(const std::vector<ValueInfo>& declared,
                                      std::span<const Tensor> inputs) {
  std::vector<Tensor> reshaped;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!stands_for_scalar(declared[i], inputs[i].shape())) continue;
    if (reshaped.empty()) reshaped.assign(inputs.begin(), inputs.end());
    reshaped[i] = inputs[i].reshaped({});
  }
  return reshaped;
}

std::size_t index_of(const std::vector<ValueInfo>& declared, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(declared, name, &ValueInfo::name);
  if (found != declared.end()) return found - declared.begin();
  std::string names;
  for (const ValueInfo& info : declared) names += str(names.empty() ? "" : ", ", quote(info.name));
  fail("the model has no ", role, ' ', quote(name), "; its ", role, "s are ", names.empty() ? "none" : names);
}

void require_all_fed(const std::vector<ValueInfo>& declared, std::span<const Tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined())
      fail("input ", quote(declared[i].name), " is missing: expected ", expectation(declared[i]));
  }
}

std::vector<Tensor> ordered_feeds(const std::vector<ValueInfo>& declared, const Feeds& feeds) {
  std::vector<Tensor> inputs(declared.size());
  for (const auto& [name, tensor] : feeds) inputs[index_of(declared, name, "input")] = tensor;
  require_all_fed(declared, inputs);
  std::vector<Tensor> reshaped = with_true_scalars(declared, inputs);
  return reshaped.empty() ? std::move(inputs) : std::move(reshaped);
}

PlanningShapes planning_shapes(const std::vector<ValueInfo>& declared, const InputShapes& given,
                               std::int64_t extent) {
  std::map<std::string, std::int64_t> symbols;
  for (const auto& [name, shape] : given) {
    const ValueInfo& input = declared[index_of(declared, name, "input")];
    if (!fits(input, shape) || std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
      fail("input ", quote(name), ": expected ", expectation(input), ", got shape ", shape);
    }
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (const std::string& symbol = (*input.shape)[axis].symbol; !symbol.empty())
        symbols[symbol] = shape[axis];
    }
  }

  PlanningShapes result;
  for (const ValueInfo& input : declared) {
    Shape& shape = result.shapes.emplace_back();
    if (const auto found = given.find(input.name); found != given.end()) {
      if (!stands_for_scalar(input, found->second)) shape = found->second;
    } else if (!input.shape) {
      result.assumed = true;
    } else {
      for (const Dim& dim : *input.shape) {
        if (dim.known() || symbols.contains(dim.symbol)) {
          shape.push_back(dim.known() ? dim.size : symbols[dim.symbol]);
          continue;
        }
        result.assumed = true;
        shape.push_back(assumed_size(*input.shape, shape.size(), extent));
        if (!dim.symbol.empty()) symbols[dim.symbol] = shape.back();
      }
    }
  }
  return result;
}

}  // namespace blocq
