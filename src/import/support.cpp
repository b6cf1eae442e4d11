#include "import/support.h"

#include <algorithm>
#include <set>

#include "import/compositions.h"
#include "import/node_order.h"
#include "import/operators.h"
#include "import/schemas.h"
#include "ir/registry.h"

namespace blocq {
namespace {

// The family that Blocq leaves out on purpose, if the operator is in one.
std::string_view excluded_family(std::string_view domain, std::string_view type) {
  if (domain == "ai.onnx.ml") return "ai.onnx.ml operators";
  if (domain.ends_with(".training")) return "training operators";
  if (!domain.empty()) return {};
  if (type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli") return "random operators";
  if (type.starts_with("Sequence") || type == "SplitToSequence" || type == "ConcatFromSequence")
    return "sequences";
  if (type.starts_with("Optional")) return "optional values";
  if (type.starts_with("String") || type == "RegexFullMatch" || type == "TfIdfVectorizer") return "strings";
  return {};
}

struct Uses {
  std::string first_node;
  int count = 0;
};

std::string list_entry(const OperatorName& name, const Uses& uses) {
  const std::string_view family = excluded_family(name.domain, name.type);
  return str(quote(name.domain.empty() ? name.type : str(name.domain, '.', name.type)), " (node ",
             quote(uses.first_node), uses.count > 1 ? str(" and ", uses.count - 1, " more") : "",
             family.empty() ? "" : str("; ", family, " are out of scope"), ')');
}

}  // namespace

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? kOnnxDomain : domain;
}

LocalFunctions::LocalFunctions(const onnx::ModelProto& model) {
  for (const auto& function : model.functions())
    functions_[{canonical_domain(function.domain()), function.name(), function.overload()}] = &function;
}

const onnx::FunctionProto* LocalFunctions::find(const onnx::NodeProto& node) const {
  const auto found = functions_.find({canonical_domain(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

Route route_of(const onnx::NodeProto& node, const LocalFunctions& functions) {
  const std::string_view domain = canonical_domain(node.domain());
  const std::string& type = node.op_type();
  if (domain.empty() && type == "Constant") return Route::Constant;
  if (domain != kBlocqDomain && find_op(domain, type)) return Route::Kernel;
  if (functions.find(node)) return Route::LocalFunction;
  if (domain == kMicrosoftDomain && find_composition(type)) return Route::Composition;
  if (excluded_family(domain, type).empty() && has_function_body(std::string(domain), type))
    return Route::StandardFunction;
  return Route::Unsupported;
}

void check_operators(const onnx::GraphProto& graph, const LocalFunctions& functions) {
  std::map<OperatorName, Uses> unsupported;
  std::set<const onnx::FunctionProto*> called;
  std::vector<const NodeProtos*> bodies = {&graph.node()};
  for (std::size_t next = 0; next < bodies.size(); ++next) {
    int position = 0;
    for (const onnx::NodeProto& node : *bodies[next]) {
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) bodies.push_back(&attribute.g().node());
      }
      const Route route = route_of(node, functions);
      if (route == Route::LocalFunction && called.insert(functions.find(node)).second)
        bodies.push_back(&functions.find(node)->node());
      if (route == Route::Unsupported) {
        Uses& uses = unsupported[{std::string(canonical_domain(node.domain())), node.op_type()}];
        if (uses.count++ == 0) uses.first_node = source_name(node, position);
      }
      ++position;
    }
  }
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [name, uses] : unsupported) list += str(list.empty() ? "" : ", ", list_entry(name, uses));
  fail(unsupported.size() == 1 ? "this operator is" : "these operators are", " not supported: ", list);
}

std::vector<OperatorName> expanded_operators() {
  std::vector<OperatorName> names = operators_with_function_bodies();
  names.push_back({"", "Constant"});
  for (const Composition& composition : compositions())
    names.push_back({std::string(kMicrosoftDomain), std::string(composition.type)});
  std::erase_if(names, [](const OperatorName& name) {
    return find_op(name.domain, name.type) != nullptr || !excluded_family(name.domain, name.type).empty();
  });
  std::ranges::sort(names);
  return names;
}

}  // namespace blocq
