#include "runtime/session/explain.h"

#include <algorithm>

#include "runtime/report/report.h"
#include "runtime/session/cpu.h"
#include "runtime/session/feeds.h"
#include "runtime/session/pairs.h"

namespace blocq {
namespace {

struct Planned {
  PlanningShapes planning;
  std::vector<NodeFacts> facts;
};

/// A decoder's mask covers the cached tokens and the new ones, which no symbol of its shape says.
void assume_mask(const Model& model, const Pair& cache, InputShapes& shapes) {
  const auto mask = std::ranges::find(model.inputs, "attention_mask", &ValueInfo::name);
  const auto tokens = shapes.find("input_ids");
  const auto past = shapes.find(model.inputs[cache.input].name);
  if (mask == model.inputs.end() || tokens == shapes.end() || past == shapes.end()) return;
  if (!mask->shape || mask->shape->size() != 2 || mask->shape->back().known()) return;
  if (tokens->second.size() != 2 || past->second.size() != 4) return;
  Shape shape = tokens->second;
  if (!__builtin_add_overflow(shape[1], past->second[2], &shape[1])) shapes.emplace(mask->name, shape);
}

/// A decoder's cache is taken to be empty, unless the shape of one of its tensors is given. A merged
/// decoder reads its cache only when that holds something.
PlanningShapes assume_shapes(const Model& model, const InputShapes& given, std::int64_t extent) {
  InputShapes all = given;
  for (const Pair& pair : usual_pairs(model)) {
    if (std::optional<Shape> shape = starting_shape(model, pair, given)) {
      if (cache_switch(model)) std::ranges::replace(*shape, 0, 1);
      all.emplace(model.inputs[pair.input].name, *shape);
    }
    assume_mask(model, pair, all);
  }
  return {planning_shapes(model.inputs, all, extent).shapes, planning_shapes(model.inputs, given).assumed};
}

// A size of 1 need not suit the model, so the usual sides of images are tried next.
Planned plan_to_explain(const Model& model, const InputShapes& given) {
  std::exception_ptr too_large;
  for (const std::int64_t extent : {1, 224, 256, 32, 28, 64, 128, 299, 384, 512}) {
    const PlanningShapes planning = assume_shapes(model, given, extent);
    try {
      return {planning, model.program->plan(planning.shapes)};
    } catch (const Cancelled&) {
      throw;
    } catch (const OverMemoryLimit&) {
      if (!planning.assumed) throw;
      if (!too_large) too_large = std::current_exception();
    } catch (const Error&) {
      if (!planning.assumed) throw;
    }
  }
  if (too_large) std::rethrow_exception(too_large);
  // Placement can be told without any sizes.
  return {planning_shapes(model.inputs, given), std::vector<NodeFacts>(model.program->graph().nodes.size())};
}

}  // namespace

Explanation explain(const Model& model, const InputShapes& shapes) {
  const auto [planning, facts] = plan_to_explain(model, shapes);
  Explanation explanation = explain_graph(model.program->graph(), facts);
  explanation.cpu = cpu_name();
  explanation.isa = isa_name(model.target);
  explanation.threads = model.threads;
  explanation.shapes_assumed = planning.assumed;
  explanation.inputs = model.inputs;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    std::vector<Dim>& dims = explanation.inputs[i].shape.emplace();
    for (const std::int64_t size : planning.shapes[i]) dims.push_back({size, {}});
  }
  return explanation;
}

}  // namespace blocq
