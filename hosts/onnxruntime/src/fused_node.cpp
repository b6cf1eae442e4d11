#include "fused_node.h"

#include "blocq/text.h"
#include "onnx_writer.h"

namespace blocq::ort {
namespace {

std::vector<std::size_t> variable_positions(const Values& inputs) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && !inputs[i].IsConstantInitializer()) positions.push_back(i);
  }
  return positions;
}

Session load(Ort::ConstGraph graph, Ort::ConstNode node, const std::set<std::string>& shaped,
             const Options& options) {
  Values inputs = node.GetInputs();
  std::erase_if(inputs,
                [](const Ort::ConstValueInfo& input) { return !input || input.IsConstantInitializer(); });
  return Session::from_bytes(to_onnx(graph, inputs, node.GetOutputs(), shaped).bytes(), options);
}

}  // namespace

FusedNode::FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const std::set<std::string>& shaped,
                     const Options& options)
    : OrtNodeComputeInfo{},
      positions_(variable_positions(node.GetInputs())),
      session_(load(graph, node, shaped, options)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/,
                   void** state) noexcept -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<const FusedNode*>(self)->compute(Ort::KernelContext(context)); });
  };
}

void FusedNode::compute(Ort::KernelContext context) const {
  std::vector<Tensor> inputs;
  inputs.reserve(positions_.size());
  for (const std::size_t position : positions_) {
    const Ort::ConstValue value = context.GetInput(position);
    if (!value) throw Error("input " + std::to_string(position) + " of Blocq's node has no value");
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    inputs.push_back(Tensor::view(dtype_from_onnx(info.GetElementType()).value_or(DType::Undefined),
                                  info.GetShape(), value.GetTensorRawData()));
  }
  session_.run_into(inputs, [&](std::size_t index, DType type, const Shape& shape) {
    Ort::UnownedValue output = context.GetOutput(index, shape);
    if (dtype_from_onnx(output.GetTensorTypeAndShapeInfo().GetElementType()) != type) {
      throw Error("Blocq and ONNX Runtime disagree on the type of " + quote(session_.outputs()[index].name));
    }
    return output.GetTensorMutableRawData();
  });
}

}  // namespace blocq::ort
