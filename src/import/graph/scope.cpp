#include "import/graph/scope.h"

#include "base/limits.h"
#include "import/file/value_info.h"
#include "import/nodes/routes.h"
#include "import/nodes/schemas.h"

namespace blocq {

Scope::Scope(const Scope* outer)
    : depth_(outer->depth_ + 1),
      opsets_(outer->opsets_),
      arguments_(outer->arguments_),
      containers_(outer->containers_) {
  if (depth_ > limits::kMaxNesting)
    fail("subgraphs and function calls nest past the limit of ", limits::kMaxNesting);
}

void Scope::start_graph(std::size_t names) {
  values_.reserve(names);
  containers_ = std::make_shared<Containers>();
}

void Scope::import_opsets(const OpsetProtos& opsets) {
  for (const auto& opset : opsets) opsets_[canonical_domain(opset.domain())] = opset.version();
}

int Scope::opset(const std::string& domain) const {
  const auto found = opsets_.find(domain);
  if (found == opsets_.end()) {
    if (domain.empty()) fail("the model does not say which opset it uses; the file may be cut short");
    return 1;
  }
  if (found->second < 1 || found->second > newest_opset())
    fail("opset ", found->second, " is not supported; the newest is ", newest_opset());
  return static_cast<int>(found->second);
}

AttributeProtos Scope::attributes_of(const onnx::NodeProto& node) const {
  if (node.attribute_size() > limits::kMaxAttributes)
    fail("its ", node.attribute_size(), " attributes are past the limit of ", limits::kMaxAttributes);
  AttributeProtos attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::AttributeProto* value = &attribute;
    if (!attribute.ref_attr_name().empty()) {
      const auto argument = arguments_.find(attribute.ref_attr_name());
      if (argument == arguments_.end()) continue;
      value = argument->second;
    }
    if (!attributes.emplace(attribute.name(), value).second)
      fail("attribute ", quote(attribute.name()), " is given twice");
  }
  return attributes;
}

void Scope::bind(std::string_view name, ValueId value) {
  values_.find_or_add(name, value) = value;
  problems_.erase(name);
}

void Scope::spoil(std::string_view name, std::string problem) {
  values_.find_or_add(name, kNoValue);
  problems_[name] = std::move(problem);
}

ValueId Scope::value(std::string_view name) const {
  if (name.empty()) return kNoValue;
  if (const auto problem = problems_.find(name); problem != problems_.end()) fail(problem->second);
  const ValueId* found = values_.find(name);
  if (!found) fail("tensor ", quote(name), " is not an input, an initializer or any node's output");
  return *found;
}

ValueId Scope::value_if_any(std::string_view name) const {
  const ValueId* found = values_.find(name);
  return found ? *found : kNoValue;
}

Container Scope::container(ValueId value) const {
  const auto found = containers_->find(value);
  return found == containers_->end() ? Container() : found->second;
}

void Scope::set_container(ValueId value, const Container& container) {
  if (!container.is_tensor()) (*containers_)[value] = container;
}

ValueInfo Scope::declared(std::string_view name) const {
  const auto found = declared_.find(name);
  try {
    return found == declared_.end() ? ValueInfo() : read_value_info(*found->second);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace blocq
