// Runs a routine, segment by segment.
#include <algorithm>

#include "base/checkpoint.h"
#include "ops/attention/cached_call.h"
#include "ops/control/control_flow.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/plan/run/routine.h"

namespace blocq {
namespace {

/// Runs a node whose shapes follow from the elements of some inputs, straight into the caller's memory.
std::vector<Tensor> run_into_place(const Graph& graph, const Node& node, std::vector<Tensor>& inputs,
                                   Handover& tensors) {
  const std::vector<Shape> shapes = node.op->result_shapes(inputs);
  std::vector<Tensor> results;
  for (const ValueId id : node.outputs) {
    const Tensor& result =
        results.emplace_back(tensors.place(id, graph.type_of(id), shapes.at(results.size())));
    move_out_of(result, inputs);
  }
  if (std::ranges::any_of(results, &Tensor::size)) node.op->run(inputs, results);
  return results;
}

}  // namespace

void Routine::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                  const CallResources& shared) const {
  const CallContext call{shared, graph_, layers_};
  if (segmentation_.whole()) {
    plan_for(0, inputs)->run(inputs, allocate, call);
  } else {
    run_segments(inputs, allocate, call);
  }
}

void Routine::run_segments(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                           const CallContext& call) const {
  Handover tensors(graph_, segmentation_, inputs, &allocate);
  for (std::size_t index = 0; index < segmentation_.segments.size(); ++index) {
    const Segment& segment = segmentation_.segments[index];
    std::vector<Tensor> given = tensors.start(segment);
    if (!segment.dynamic) {
      const std::shared_ptr<const Plan> plan = plan_for(index, given);
      const auto place = [&](std::size_t output, DType type, const Shape& shape) {
        const ValueId id = segment.outputs[output];
        const auto make = [&] { tensors[id] = tensors.place(id, type, shape); };
        tensors.is_output(id) ? make() : plan->blaming_largest(graph_, make);
        return tensors[id].data();
      };
      plan->run(given, place, call);
      continue;
    }
    checkpoint();
    const Node& node = graph_.nodes[segment.first_node];
    const auto run_node = [&] {
      std::vector<Tensor> results = run_alone(node, given, tensors, call);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        tensors[node.outputs[i]] = std::move(results.at(i));
    };
    blaming(node, [&] {
      call.profiler
          ? call.time(static_cast<int>(segment.first_node), portable_kernel_name(*node.op), 0, run_node)
          : run_node();
    });
  }
  tensors.deliver_rest();
}

std::vector<Tensor> Routine::run_alone(const Node& node, std::vector<Tensor>& inputs, Handover& tensors,
                                       const CallContext& call) const {
  if (const auto* op = node.as<ControlFlow>()) {
    return op->evaluate_with(inputs, [&](const Graph& body, std::span<const Tensor> given) {
      return run_body(node, body, given, tensors, call);
    });
  }
  const bool ends_graph =
      std::ranges::any_of(node.outputs, [&](ValueId id) { return tensors.is_output(id); });
  return ends_graph && !node.op->has_dynamic_shapes() ? run_into_place(graph_, node, inputs, tensors)
                                                      : node.op->evaluate(inputs);
}

std::vector<Tensor> Routine::run_body(const Node& node, const Graph& body, std::span<const Tensor> inputs,
                                      Handover& tensors, const CallContext& call) const {
  const Routine& routine = routine_of(body);
  const bool is_branch = node.op->is("If");
  std::vector<Tensor> results(body.outputs.size());
  const auto place = [&](std::size_t output, DType type, const Shape& shape) {
    // A branch's outputs are the node's, and so may be the caller's.
    if (!is_branch || output >= node.outputs.size()) return (results[output] = Tensor(type, shape)).data();
    const ValueId id = node.outputs[output];
    const bool appends = std::ranges::count(routine.caches(), output, &CachePair::output) > 0;
    if (call.keeper && !appends && tensors.is_output(id)) call.keeper->expect_whole_output();
    return (results[output] = tensors.place(id, type, shape)).data();
  };
  CallResources shared = call;
  shared.repeats |= !is_branch;
  routine.run(inputs, place, shared);
  return results;
}

}  // namespace blocq
