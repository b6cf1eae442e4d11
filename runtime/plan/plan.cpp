#include "runtime/plan/plan.h"

#include <algorithm>

#include "base/checkpoint.h"
#include "base/dtype.h"

namespace blocq {

void* allocate_output(const OutputAllocator& allocate, std::size_t index, DType type, const Shape& shape) {
  void* memory = allocate(index, type, shape);
  if (!memory && element_count(shape) > 0) fail("the allocator gave no memory for output ", index);
  return memory;
}

bool overlaps(const Tensor& tensor, const void* memory, std::size_t bytes) {
  const auto a = reinterpret_cast<std::uintptr_t>(tensor.data());
  const auto b = reinterpret_cast<std::uintptr_t>(memory);
  return std::max(a, b) < std::min(a + tensor.byte_size(), b + bytes);
}

void Profiler::time(int node, std::string kernel, std::int64_t macs, FunctionRef<void()> action) {
  using Seconds = std::chrono::duration<double>;
  const auto begin = std::chrono::steady_clock::now();
  action();
  const auto end = std::chrono::steady_clock::now();
  StepProfile& step = steps_.emplace_back(StepProfile{.name = "outputs",
                                                      .kernel = std::move(kernel),
                                                      .layer = node,
                                                      .macs = macs,
                                                      .start_seconds = Seconds(begin - start_).count(),
                                                      .seconds = Seconds(end - begin).count()});
  if (node < 0) return;
  const Span& span = graph_.nodes[node].span;
  step.name = span.name;
  for (const int source : span.sources) step.sources.push_back(graph_.sources[source].name);
}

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

bool Plan::would_overwrite(const Tensor& input, int last_read, const Frame& frame) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (first_writes[i] <= last_read && overlaps(input, frame.outputs[i], outputs[i].byte_size()))
      return true;
  }
  return false;
}

void Plan::run(std::span<const Tensor> inputs, const OutputAllocator& allocate,
               const CallContext& call) const {
  const auto frame = frames_.take([&] { return make_frame(); });
  std::byte* memory = nullptr;
  blaming_largest(call.graph, [&] {
    // The arena counts alike in the call that allocates it and in those that find it.
    call.budget.borrow(arena_bytes);
    const MemoryBudget counted_already(kNoMemoryLimit);
    memory = call.arena.reserve(arena_bytes);
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    frame->outputs[i] = allocate_output(allocate, i, outputs[i].type, outputs[i].shape);
  }
  std::vector<Tensor> copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool in_the_way = would_overwrite(inputs[i], last_reads[i], *frame);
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

  for (std::size_t i = 0; i < steps.size(); ++i) {
    checkpoint();
    const PlannedStep& planned = steps[i];
    void** const step_inputs = frame->arguments.data();
    void** const step_outputs = std::ranges::transform(planned.inputs, step_inputs, locate).out;
    std::ranges::transform(planned.outputs, step_outputs, locate);
    const auto run_step = [&] {
      planned.step->run({step_inputs, step_outputs, memory + planned.scratch.offset, frame->states[i].get(),
                         memory, thread_scratch_stride});
    };
    const auto run_named = [&] {
      planned.node < 0 ? run_step() : blaming(call.graph.nodes[planned.node], run_step);
    };
    if (call.profiler) {
      call.profiler->time(planned.node, planned.step->kernel(), planned.macs, run_named);
    } else {
      run_named();
    }
  }
}

}  // namespace blocq
