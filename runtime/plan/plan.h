#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "blocq/session.h"
#include "runtime/plan/node_facts.h"
#include "runtime/plan/pool.h"
#include "runtime/plan/run/call_context.h"
#include "runtime/plan/segment.h"
#include "runtime/step/step.h"

namespace blocq {

/// Where a step finds a tensor.
struct Address {
  enum class Space : std::uint8_t { None, Arena, Input, Output, Constant };

  Space space = Space::None;
  /// Which input, output or constant of the plan.
  std::size_t index = 0;
  std::size_t offset = 0;
};

struct PlannedStep {
  std::unique_ptr<Step> step;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address scratch;
  /// The node that the step computes or prepares for; -1 if it only delivers an output.
  int node = -1;
  std::int64_t macs = 0;
};

/// A step whose inputs and outputs may have other lengths in each call.
struct OpenStep {
  std::size_t step = 0;
  /// The step's inputs as they were planned. `sources` has, for each, the input of the plan that gives its
  /// shape in a call, or -1.
  std::vector<Tensor> inputs;
  std::vector<int> sources;
  /// Per output: the output of the plan whose shape follows from the call's, or -1.
  std::vector<int> results;
};

/// A segment on concrete input shapes: its kernels, and where each tensor lives. Calls may overlap.
class Plan {
 public:
  std::vector<Shape> input_shapes;
  std::vector<PlannedFor> planned_for;
  /// Defined for the inputs whose elements it was planned for.
  std::vector<Tensor> input_elements;
  std::vector<Operand> outputs;
  std::vector<PlannedStep> steps;
  /// In the order of the steps.
  std::vector<OpenStep> open_steps;
  /// For each input, the output that a step appends it to, or -1. The two may be the same memory.
  std::vector<int> appended_to;
  std::vector<Tensor> constants;
  /// The arena starts with this much scratch memory for each thread.
  std::size_t thread_scratch_stride = 0;
  /// The size of the constants that this plan alone keeps.
  std::size_t folded_bytes = 0;
  std::size_t arena_bytes = 0;
  /// One per node of the segment.
  std::vector<NodeFacts> facts;

  /// The node that writes the largest buffer, and so is named if memory runs out. -1 if there is none.
  int largest_node = -1;
  /// For each input the last step that reads it, and for each output the first that writes it.
  std::vector<int> last_reads;
  std::vector<int> first_writes;

  std::size_t output_bytes() const;
  /// Whether this plan is valid for these inputs.
  bool serves(std::span<const Tensor> inputs) const;
  void run(std::span<const Tensor> inputs, const OutputAllocator& allocate, const CallContext& call) const;
  /// Runs `action`, and names `largest_node` in any error.
  void blaming_largest(const Graph& graph, FunctionRef<void()> action) const;

 private:
  /// What a call changes, apart from the arena.
  struct Frame {
    std::vector<std::unique_ptr<StepState>> states;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    std::vector<void*> arguments;
    /// The shapes and sizes in this call, which open steps may change from the planned ones.
    std::vector<Shape> output_shapes;
    std::vector<std::size_t> output_bytes;
    std::vector<std::vector<Tensor>> open_inputs;
  };

  std::unique_ptr<Frame> make_frame() const;
  void find_open_shapes(std::span<const Tensor> inputs, const Graph& graph, Frame& frame) const;
  /// Whether an output lies over the input, and is written before the input's last reader has ended.
  bool would_overwrite(std::size_t index, const Tensor& input, const Frame& frame,
                       const CallContext& call) const;

  mutable Pool<Frame> frames_;
};

}  // namespace blocq
