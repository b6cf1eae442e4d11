// Plans a routine from shapes alone, before any call.
#include <algorithm>

#include "ir/bodies.h"
#include "ops/control/control_flow.h"
#include "ops/interpreter.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/plan/run/routine.h"

namespace blocq {
namespace {

bool can_plan(const Segment& segment, std::span<const Tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() && segment.planned_for[i] != PlannedFor::Nothing) return false;
  }
  return !segment.dynamic;
}

}  // namespace

Routine::Foresight Routine::foresee(std::span<const Tensor> inputs) const {
  std::vector<NodeFacts> facts(graph_.nodes.size());
  Handover tensors(graph_, segmentation_, inputs);
  for (std::size_t index = 0; index < segmentation_.segments.size(); ++index) {
    const Segment& segment = segmentation_.segments[index];
    const std::size_t first = segment.first_node;
    if (first < segmentation_.open.preamble_end) {
      facts[first] = foresee_preamble(graph_.nodes[first], tensors);
    } else if (segment.dynamic && graph_.nodes[first].as<ControlFlow>()) {
      facts[first] = foresee_control_flow(graph_.nodes[first], tensors);
    }
    const std::vector<Tensor> given = tensors.gather(segment.inputs);
    if (!can_plan(segment, given)) continue;
    std::shared_ptr<const Plan> plan = plan_for(index, given);
    // A plan's facts are for the lengths that it was made for.
    if (!plan->open_steps.empty()) plan = new_plan(index, given);
    std::ranges::copy(plan->facts, facts.data() + first);
    for (std::size_t i = 0; i < segment.outputs.size(); ++i)
      tensors[segment.outputs[i]] = plan->outputs[i].outline();
  }
  return {std::move(facts), tensors.gather(graph_.outputs)};
}

NodeFacts Routine::foresee_preamble(const Node& node, Handover& tensors) const {
  std::vector<Tensor> results;
  blaming(node, [&] { results = foresee_results(graph_, node, tensors.gather(node.inputs)); });
  for (std::size_t i = 0; i < node.outputs.size() && !results.empty(); ++i)
    tensors[node.outputs[i]] = results.at(i);
  return {.planned = true,
          .kernel = portable_kernel_name(*node.op),
          .output_shape = results.empty() ? Shape() : results[0].shape(),
          .on_fallback = true};
}

NodeFacts Routine::foresee_control_flow(const Node& node, Handover& tensors) const {
  NodeFacts facts{.planned = true, .kernel = portable_kernel_name(*node.op), .on_fallback = true};
  std::vector<std::vector<Tensor>> outputs;
  for (const NamedBody& body : bodies_of(*node.op)) {
    Foresight seen{{}, std::vector<Tensor>(body.graph->outputs.size())};
    try {
      seen = routine_of(*body.graph)
                 .foresee(node.as<ControlFlow>()->first_body_inputs(tensors.gather(node.inputs)));
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The body may never run on these shapes. If it does, the call reports the fault.
    }
    facts.bodies.push_back(std::move(seen.facts));
    outputs.push_back(std::move(seen.outputs));
  }
  for (std::size_t i = 0; node.op->is("If") && i < node.outputs.size(); ++i) {
    const Tensor& one = outputs[0][i];
    const Tensor& other = outputs[1][i];
    if (!one.defined() || !other.defined() || one.shape() != other.shape()) continue;
    tensors[node.outputs[i]] = placeholder(one.type(), one.shape());
    if (i == 0) facts.output_shape = one.shape();
  }
  return facts;
}

}  // namespace blocq
