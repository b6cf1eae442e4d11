#include "blocq/model_files.h"

#include <set>
#include <string>

#include "base/file.h"
#include "import/file/model_file.h"

namespace blocq {
namespace {

/// Visits every place in a model that can hold a tensor. Protobuf has limited how deep they nest.
class LocationFinder {
 public:
  explicit LocationFinder(const onnx::ModelProto& model) {
    visit(model.graph());
    for (const onnx::FunctionProto& function : model.functions()) {
      visit_each(function.node());
      visit_each(function.attribute_proto());
    }
  }

  const std::set<std::string>& locations() const { return locations_; }

 private:
  template <class Protos>
  void visit_each(const Protos& protos) {
    for (const auto& proto : protos) visit(proto);
  }

  void visit(const onnx::GraphProto& graph) {
    visit_each(graph.initializer());
    visit_each(graph.sparse_initializer());
    visit_each(graph.node());
  }

  void visit(const onnx::NodeProto& node) { visit_each(node.attribute()); }

  void visit(const onnx::AttributeProto& attribute) {
    visit(attribute.t());
    visit(attribute.sparse_tensor());
    visit(attribute.g());
    visit_each(attribute.tensors());
    visit_each(attribute.sparse_tensors());
    visit_each(attribute.graphs());
  }

  void visit(const onnx::SparseTensorProto& tensor) {
    visit(tensor.values());
    visit(tensor.indices());
  }

  void visit(const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations_.insert(entry.value());
    }
  }

  std::set<std::string> locations_;
};

}  // namespace

std::vector<std::filesystem::path> external_data_files(const std::filesystem::path& model) {
  const SharedBytes file = read_file(model);
  onnx::ModelProto proto;
  try {
    parse_model(file.bytes, proto);
  } catch (const Error&) {
    return {};
  }
  const LocationFinder finder(proto);
  std::vector<std::filesystem::path> files;
  for (const std::string& location : finder.locations())
    files.push_back(model.parent_path() / std::filesystem::path(location).lexically_normal());
  return files;
}

}  // namespace blocq
