#include "fused_node.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "blocq/host_threads.h"
#include "blocq/text.h"

namespace blocq::ort {
namespace {

/// The session's intra-op pool.
class KernelThreads final : public HostThreads {
 public:
  explicit KernelThreads(const OrtKernelContext* context) : context_(context) {}

  void run(int count, const std::function<void(int)>& task) const noexcept override {
    const std::function<void(int)>* argument = &task;
    const auto call = [](void* given, std::size_t index) {
      (**static_cast<const std::function<void(int)>**>(given))(static_cast<int>(index));
    };
    // It fails only if it is given no context or no function.
    const Ort::Status status(
        Ort::GetApi().KernelContext_ParallelFor(context_, call, count, 0, static_cast<void*>(&argument)));
  }

 private:
  const OrtKernelContext* context_;
};

class Positions {
 public:
  explicit Positions(const Values& values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i]) by_name_.emplace(values[i].GetName(), i);
    }
  }

  std::size_t of(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end())
      throw Error("ONNX Runtime does not give Blocq's node the value " + quote(name));
    return found->second;
  }

 private:
  std::unordered_map<std::string, std::size_t> by_name_;
};

Ort::ConstValue input_at(Ort::KernelContext context, std::size_t position) {
  const Ort::ConstValue value = context.GetInput(position);
  if (!value) throw Error("input " + std::to_string(position) + " of Blocq's node has no value");
  return value;
}

bool fits(const ValueInfo& declared, const Tensor& given) {
  const auto allows = [](const Dim& dim, std::int64_t size) { return !dim.known() || dim.size == size; };
  return !declared.shape || std::ranges::equal(*declared.shape, given.shape(), allows);
}

}  // namespace

FusedNode::FusedNode(LoadedPart part, Ort::ConstNode node, bool can_reload, const bool& host_has_work)
    : OrtNodeComputeInfo{}, can_reload_(can_reload), host_has_work_(host_has_work), part_(std::move(part)) {
  const Positions inputs(node.GetInputs());
  const Positions outputs(node.GetOutputs());
  for (const ValueInfo& input : part_.session.inputs()) input_positions_.push_back(inputs.of(input.name));
  for (const Fingerprint& constant : part_.constants)
    constant_positions_.push_back(inputs.of(constant.name()));
  for (const ValueInfo& output : part_.session.outputs())
    output_positions_.push_back(outputs.of(output.name));

  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/,
                   void** state) noexcept -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<FusedNode*>(self)->compute(context); });
  };
}

Session FusedNode::session_for(Ort::KernelContext context, const std::vector<Tensor>& inputs) {
  const auto is_unchanged = [&](const Fingerprint& constant, std::size_t position) {
    return constant.matches(input_at(context, position));
  };
  if (!can_reload_) return part_.session;
  const std::scoped_lock lock(mutex_);
  if (!std::ranges::equal(part_.session.inputs(), inputs, fits) ||
      (!constants_checked_ && !std::ranges::equal(part_.constants, constant_positions_, is_unchanged))) {
    // An input that does not fit its declared shape loses it permanently, so that changing shapes cause only
    // one reload.
    std::vector<ValueInfo> declared = part_.session.inputs();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!fits(declared[i], inputs[i])) declared[i].shape.reset();
    }
    std::vector<Constant> constants;
    constants.reserve(part_.constants.size());
    for (std::size_t i = 0; i < part_.constants.size(); ++i)
      constants.push_back({part_.constants[i].name(), input_at(context, constant_positions_[i])});
    part_.reload(declared, constants);
  }
  constants_checked_ = true;
  return part_.session;
}

void FusedNode::compute(OrtKernelContext* context) {
  const Ort::KernelContext kernel(context);
  std::vector<Tensor> inputs;
  inputs.reserve(input_positions_.size());
  for (const std::size_t position : input_positions_) {
    const Ort::ConstValue value = input_at(kernel, position);
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    inputs.push_back(Tensor::view(dtype_from_onnx(info.GetElementType()).value_or(DType::Undefined),
                                  info.GetShape(), value.GetTensorRawData()));
  }
  // The host's workers keep spinning after its own nodes, and would compete with Blocq's for cores. So Blocq
  // borrows them.
  std::optional<KernelThreads> threads;
  if (host_has_work_) threads.emplace(context);
  session_for(kernel, inputs).run_into(inputs, [&](std::size_t index, DType /*type*/, const Shape& shape) {
    return kernel.GetOutput(output_positions_[index], shape).GetTensorMutableRawData();
  });
}

}  // namespace blocq::ort
