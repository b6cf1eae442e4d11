#include "fused_node.h"

#include <algorithm>
#include <functional>
#include <map>

#include "blocq/text.h"

namespace blocq::ort {
namespace {

Ort::ConstValue input_at(Ort::KernelContext context, std::size_t position) {
  const Ort::ConstValue value = context.GetInput(position);
  if (!value) throw Error("input " + std::to_string(position) + " of Blocq's node has no value");
  return value;
}

bool fits(const ValueInfo& declared, const Tensor& given) {
  const auto allows = [](const Dim& dim, std::int64_t size) { return !dim.known() || dim.size == size; };
  return !declared.shape || std::ranges::equal(*declared.shape, given.shape(), allows);
}

/// Returns whether it dropped any. The host lets a vector pass for an input that is declared as a scalar.
bool drop_unchecked_shapes(std::vector<ValueInfo>& inputs, const std::set<std::string>& model_inputs) {
  bool dropped = false;
  for (ValueInfo& input : inputs) {
    if (!input.shape || (model_inputs.contains(input.name) && !input.shape->empty())) continue;
    input.shape.reset();
    dropped = true;
  }
  return dropped;
}

}  // namespace

FusedNode::Fingerprint FusedNode::Fingerprint::of(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  return {info.GetElementType(), info.GetShape(), std::hash<std::string_view>()(bytes_of(value))};
}

FusedNode::FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const std::set<std::string>& model_inputs,
                     Settings settings)
    : OrtNodeComputeInfo{}, settings_(std::move(settings)), writer_(graph, node.GetOutputs()) {
  const std::vector<Constant> constants = constants_of(graph);
  std::map<std::string, Ort::ConstValue> by_name;
  for (const auto& [name, value] : constants) by_name.emplace(name, value);
  const Values given = node.GetInputs();
  Values variables;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) continue;
    if (const auto found = by_name.find(given[i].GetName()); found == by_name.end()) {
      variables.push_back(given[i]);
      positions_.push_back(i);
    } else if (!settings_.release_weights) {
      constants_.push_back({found->first, i, Fingerprint::of(found->second)});
    }
  }

  std::vector<ValueInfo> inputs = describe_inputs(variables, model_inputs);
  // Without the host's constants there is no loading again, so nothing may be assumed.
  if (settings_.release_weights) drop_unchecked_shapes(inputs, model_inputs);
  try {
    load(inputs, constants);
  } catch (const Error&) {
    if (!drop_unchecked_shapes(inputs, model_inputs)) throw;
    load(inputs, constants);
  }

  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/,
                   void** state) noexcept -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<FusedNode*>(self)->compute(Ort::KernelContext(context)); });
  };
}

void FusedNode::load(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& constants) {
  session_ = std::make_unique<const Session>(
      Session::from_bytes(writer_.write(inputs, constants).bytes(), settings_.options));
}

Session FusedNode::session_for(Ort::KernelContext context, const std::vector<Tensor>& inputs) {
  const auto is_unchanged = [&](const Loaded& constant) {
    return Fingerprint::of(input_at(context, constant.position)) == constant.fingerprint;
  };
  if (settings_.release_weights) return *session_;
  const std::scoped_lock lock(mutex_);
  if (!std::ranges::equal(session_->inputs(), inputs, fits) ||
      (!constants_checked_ && !std::ranges::all_of(constants_, is_unchanged))) {
    // An input loses its shape for good, so shapes that keep changing do not cause a load each time.
    std::vector<ValueInfo> declared = session_->inputs();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!fits(declared[i], inputs[i])) declared[i].shape.reset();
    }
    std::vector<Constant> constants;
    constants.reserve(constants_.size());
    for (const Loaded& constant : constants_)
      constants.push_back({constant.name, input_at(context, constant.position)});
    load(declared, constants);
  }
  constants_checked_ = true;
  return *session_;
}

void FusedNode::compute(Ort::KernelContext context) {
  std::vector<Tensor> inputs;
  inputs.reserve(positions_.size());
  for (const std::size_t position : positions_) {
    const Ort::ConstValue value = input_at(context, position);
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    inputs.push_back(Tensor::view(dtype_from_onnx(info.GetElementType()).value_or(DType::Undefined),
                                  info.GetShape(), value.GetTensorRawData()));
  }
  const Session session = session_for(context, inputs);
  session.run_into(inputs, [&](std::size_t index, DType type, const Shape& shape) {
    Ort::UnownedValue output = context.GetOutput(index, shape);
    if (dtype_from_onnx(output.GetTensorTypeAndShapeInfo().GetElementType()) != type) {
      throw Error("Blocq and ONNX Runtime disagree on the type of " + quote(session.outputs()[index].name));
    }
    return output.GetTensorMutableRawData();
  });
}

}  // namespace blocq::ort
