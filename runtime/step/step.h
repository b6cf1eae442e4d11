#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "blocq/options.h"
#include "ir/graph.h"
#include "runtime/step/target.h"

namespace blocq {

class CacheKeeper;
class PackedWeight;

/// A step's input or output as it is when the plan is made.
struct Operand {
  /// Undefined if left out.
  DType type = DType::Undefined;
  /// Logical, whatever the order in memory.
  Shape shape;
  /// Defined if the elements are known already.
  Tensor constant;

  bool present() const { return type != DType::Undefined; }
  std::size_t byte_size() const { return element_count(shape) * element_size(type); }
  /// Without elements, as Op::result_shapes() takes it.
  Tensor outline() const { return present() ? placeholder(type, shape) : Tensor(); }
};

inline std::vector<Tensor> outlines_of(const std::vector<Operand>& operands) {
  std::vector<Tensor> outlines;
  outlines.reserve(operands.size());
  for (const Operand& operand : operands) outlines.push_back(operand.outline());
  return outlines;
}

/// As outlines_of(), but a constant keeps its elements, on which shapes may depend.
inline std::vector<Tensor> constants_or_outlines_of(const std::vector<Operand>& operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands)
    tensors.push_back(operand.constant.defined() ? operand.constant : operand.outline());
  return tensors;
}

/// One node on concrete shapes, for a kernel to build a step from. No output is empty.
///
/// The data, result and epilogue operands of a conv or pool are channels-last in memory; all else is
/// row-major. A contraction has at least kFirstEpilogueOperand inputs, its reduction is not empty, and its
/// epilogue operands have the result's shape or pass varies_only_by_column().
struct StepRequest {
  OpPtr op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Target target;
  int threads = 1;
  /// Of a conv or dense, whose steps get the weight from here and not as an input.
  PackedWeight* weight = nullptr;
  /// The plan checks this limit afterwards. A kernel that is slow to build can check its scratch against it
  /// first.
  std::uint64_t memory_limit = kNoMemoryLimit;
};

/// What a step changes while it runs, such as oneDNN's memory objects. Overlapping calls each have their own.
class StepState {
 public:
  virtual ~StepState() = default;
};

struct StepArguments {
  /// In the order of the request; null if left out. They may be the caller's, so alignment is that of the
  /// type and nothing may be read or written past their ends.
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  /// Step::scratch_bytes(), aligned to a cache line and not initialized.
  std::byte* scratch = nullptr;
  StepState* state = nullptr;
  /// Step::thread_scratch_bytes() for each thread, this far apart. It is the same memory in every step, so it
  /// stays in its core's cache.
  std::byte* thread_scratch = nullptr;
  std::size_t thread_scratch_stride = 0;
  /// Only for a step whose lengths the plan leaves open: its inputs with the shapes of this call.
  const std::vector<Tensor>* open_inputs = nullptr;
  /// Knows how much room each decoder cache has. Null unless the call runs through a State.
  CacheKeeper* keeper = nullptr;

  template <class T>
  T* scratch_of_part(int part) const {
    return reinterpret_cast<T*>(thread_scratch + part * thread_scratch_stride);
  }
};

/// A kernel bound to shapes and weights. It is immutable, and run() takes its memory from the arguments.
class Step {
 public:
  virtual ~Step() = default;

  /// The kernel's name in explanations and profiles. No code decides anything by it.
  virtual std::string kernel() const = 0;
  /// The layout string of the weight as the kernel reads it.
  virtual std::string kernel_layout() const { return {}; }
  /// The type to which it rounds its operands before it multiplies them. Undefined if it takes them as they
  /// are.
  virtual DType rounds_to() const { return DType::Undefined; }
  virtual std::size_t scratch_bytes() const { return 0; }
  virtual std::size_t thread_scratch_bytes() const { return 0; }
  virtual std::unique_ptr<StepState> make_state() const { return nullptr; }
  /// Asks the step to put `elements` between the starts of its one output's rows (its pixels, if
  /// channels-last), so that it can write into a Concat's result. Returns whether it will.
  virtual bool set_output_stride(std::int64_t /*elements*/) { return false; }
  virtual void run(const StepArguments& arguments) const = 0;
};

}  // namespace blocq
