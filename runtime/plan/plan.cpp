#include "runtime/plan/plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/checkpoint.h"
#include "base/dtype.h"
#include "ops/attention/cached.h"
#include "ops/attention/cached_call.h"

namespace blocq {

std::unique_ptr<Plan::Frame> Plan::make_frame() const {
  auto frame = std::make_unique<Frame>();
  std::size_t most_arguments = 0;
  for (const PlannedStep& planned : steps) {
    frame->states.push_back(planned.step->make_state());
    most_arguments = std::max(most_arguments, planned.inputs.size() + planned.outputs.size());
  }
  frame->inputs.resize(input_shapes.size());
  frame->outputs.resize(outputs.size());
  frame->arguments.resize(most_arguments);
  for (const Operand& output : outputs) frame->output_shapes.push_back(output.shape);
  frame->output_bytes.resize(outputs.size());
  for (const OpenStep& open : open_steps) frame->open_inputs.push_back(open.inputs);
  return frame;
}

std::size_t Plan::output_bytes() const {
  std::size_t bytes = 0;
  for (const Operand& output : outputs) bytes += output.byte_size();
  return bytes;
}

void Plan::blaming_largest(const Graph& graph, FunctionRef<void()> action) const {
  largest_node < 0 ? action() : blaming(graph.nodes[largest_node], action);
}

bool Plan::serves(std::span<const Tensor> inputs) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (planned_for[i] == PlannedFor::Nothing) continue;
    const Shape& shape = inputs[i].shape();
    if (shape.size() != input_shapes[i].size()) return false;
    const std::size_t open_axis = planned_for[i] == PlannedFor::AnyLength  ? CachedAttention::kLengthAxis
                                  : planned_for[i] == PlannedFor::AnyWidth ? shape.size() - 1
                                                                           : shape.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis != open_axis && shape[axis] != input_shapes[i][axis]) return false;
    }
    const Tensor& elements = input_elements[i];
    if (elements.size() > 0 && std::memcmp(elements.data(), inputs[i].data(), elements.byte_size()) != 0)
      return false;
  }
  return true;
}

void Plan::find_open_shapes(std::span<const Tensor> inputs, const Graph& graph, Frame& frame) const {
  for (std::size_t index = 0; index < open_steps.size(); ++index) {
    const OpenStep& open = open_steps[index];
    std::vector<Tensor>& given = frame.open_inputs[index];
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (open.sources[i] < 0) continue;
      given[i] = inputs[open.sources[i]];
      // Rebinding drops the tensor's ownership. The frame outlives the call, and must not keep the caller's
      // memory alive.
      given[i].rebind(given[i].data());
    }
    const Node& node = graph.nodes[steps[open.step].node];
    blaming(node, [&] {
      std::vector<Shape> shapes = node.op->result_shapes(given);
      for (std::size_t i = 0; i < shapes.size(); ++i) {
        if (open.results[i] >= 0) frame.output_shapes[open.results[i]] = std::move(shapes[i]);
      }
    });
  }
}

bool Plan::would_overwrite(std::size_t index, const Tensor& input, const Frame& frame,
                           const CallContext& call) const {
  const void* start = input.data();
  const std::size_t bytes = input.byte_size();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (first_writes[i] > last_reads[index] ||
        !overlaps(start, bytes, frame.outputs[i], frame.output_bytes[i]))
      continue;
    // A cache may be appended to in place. If its length changes, that needs a CacheKeeper to say where its
    // heads start.
    const bool appends =
        std::cmp_equal(appended_to[index], i) && start == frame.outputs[i] &&
        ((call.keeper && call.keeper->capacity_of(start) > 0) || input.shape() == frame.output_shapes[i]);
    if (!appends) return true;
  }
  return false;
}

void Plan::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
               const CallContext& call) const {
  const auto frame = frames_.take([&] { return make_frame(); });
  std::byte* memory = nullptr;
  blaming_largest(call.graph, [&] {
    // The arena counts against the memory limit once in every call, whether or not it has to be allocated.
    call.budget.borrow(arena_bytes);
    const MemoryBudget counted_already(kNoMemoryLimit);
    memory = call.arena.reserve(arena_bytes);
  });
  find_open_shapes(inputs, call.graph, *frame);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    frame->output_bytes[i] = element_count(frame->output_shapes[i]) * element_size(outputs[i].type);
    frame->outputs[i] = allocate_output(allocate, i, outputs[i].type, frame->output_shapes[i]);
  }
  std::vector<Tensor> copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool in_the_way = would_overwrite(i, inputs[i], *frame, call);
    frame->inputs[i] = (in_the_way ? copies.emplace_back(inputs[i].clone()) : inputs[i]).data();
  }

  const auto locate = [&](const Address& address) -> void* {
    switch (address.space) {
      case Address::Space::Arena:
        return memory + address.offset;
      case Address::Space::Output:
        return static_cast<std::byte*>(frame->outputs[address.index]) + address.offset;
      case Address::Space::Input:
        return static_cast<std::byte*>(const_cast<void*>(frame->inputs[address.index])) + address.offset;
      case Address::Space::Constant:
        return static_cast<std::byte*>(const_cast<void*>(constants[address.index].data())) + address.offset;
      default:
        return nullptr;
    }
  };

  for (std::size_t i = 0, next_open = 0; i < steps.size(); ++i) {
    checkpoint();
    const PlannedStep& planned = steps[i];
    void** const step_inputs = frame->arguments.data();
    void** const step_outputs = std::ranges::transform(planned.inputs, step_inputs, locate).out;
    std::ranges::transform(planned.outputs, step_outputs, locate);
    const bool is_open = next_open < open_steps.size() && open_steps[next_open].step == i;
    std::vector<Tensor>* open_inputs = is_open ? &frame->open_inputs[next_open++] : nullptr;
    for (std::size_t k = 0; is_open && k < open_inputs->size(); ++k) (*open_inputs)[k].rebind(step_inputs[k]);
    const auto run_step = [&] {
      planned.step->run({step_inputs, step_outputs, memory + planned.scratch.offset, frame->states[i].get(),
                         memory, thread_scratch_stride, open_inputs, call.keeper});
    };
    const auto run_named = [&] {
      planned.node < 0 ? run_step() : blaming(call.graph.nodes[planned.node], run_step);
    };
    if (call.profiler) {
      const std::int64_t macs =
          is_open ? call.graph.nodes[planned.node].op->macs(*open_inputs) : planned.macs;
      call.time(planned.node, planned.step->kernel(), macs, run_named);
    } else {
      run_named();
    }
  }
}

}  // namespace blocq
