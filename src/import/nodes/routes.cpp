#include "import/nodes/routes.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "import/compositions.h"
#include "import/graph/node_order.h"
#include "import/nodes/container_nodes.h"
#include "import/nodes/schemas.h"
#include "import/operators.h"
#include "ir/registry.h"

namespace blocq {
namespace {

// The family that Blocq leaves out on purpose, if the operator is in one.
std::string_view excluded_family(std::string_view domain, std::string_view type) {
  if (domain == "ai.onnx.ml" && !find_composition(type, domain)) return "most ai.onnx.ml operators";
  if (domain.ends_with(".training")) return "training operators";
  if (!domain.empty()) return {};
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

std::map<OperatorName, Uses> find_unsupported(const onnx::GraphProto& graph, const LocalFunctions& functions,
                                              bool only_needed) {
  struct Body {
    const NodeProtos* nodes;
    std::vector<std::string_view> results;
  };
  std::vector<Body> bodies = {{&graph.node(), output_names(graph)}};
  std::set<const onnx::FunctionProto*> called;
  std::map<OperatorName, Uses> unsupported;
  for (std::size_t next = 0; next < bodies.size(); ++next) {
    const NodeProtos& nodes = *bodies[next].nodes;
    std::vector<int> positions(nodes.size());
    std::iota(positions.begin(), positions.end(), 0);
    if (only_needed) positions = needed_order(nodes, bodies[next].results);
    for (const int position : positions) {
      const onnx::NodeProto& node = nodes[position];
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) bodies.push_back({&attribute.g().node(), output_names(attribute.g())});
      }
      const Route route = route_of(node, functions);
      const onnx::FunctionProto* function = route == Route::LocalFunction ? functions.find(node) : nullptr;
      if (function && called.insert(function).second)
        bodies.push_back({&function->node(), {function->output().begin(), function->output().end()}});
      if (route != Route::Unsupported) continue;
      Uses& uses = unsupported[{std::string(canonical_domain(node.domain())), node.op_type()}];
      if (uses.count++ == 0) uses.first_node = source_name(node, position);
    }
  }
  return unsupported;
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
  if (domain.empty() && std::ranges::binary_search(container_operators(), type)) return Route::Container;
  if (domain != kBlocqDomain && find_op(domain, type)) return Route::Kernel;
  if (functions.find(node)) return Route::LocalFunction;
  if (find_composition(type, domain)) return Route::Composition;
  if (excluded_family(domain, type).empty() && has_function_body(std::string(domain), type))
    return Route::StandardFunction;
  return Route::Unsupported;
}

void check_operators(const onnx::GraphProto& graph, const LocalFunctions& functions) {
  // Checking all nodes first spares most models the sort that finds the needed ones.
  if (find_unsupported(graph, functions, false).empty()) return;
  const std::map<OperatorName, Uses> unsupported = find_unsupported(graph, functions, true);
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [name, uses] : unsupported) list += str(list.empty() ? "" : ", ", list_entry(name, uses));
  fail(unsupported.size() == 1 ? "this operator is" : "these operators are", " not supported: ", list);
}

std::vector<OperatorName> expanded_operators() {
  std::vector<OperatorName> names = operators_with_function_bodies();
  names.push_back({"", "Constant"});
  for (const std::string_view type : container_operators()) names.push_back({"", std::string(type)});
  for (const Composition& composition : compositions())
    names.push_back({std::string(composition.domain), std::string(composition.type)});
  std::erase_if(names, [](const OperatorName& name) {
    return find_op(name.domain, name.type) != nullptr || !excluded_family(name.domain, name.type).empty();
  });
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

}  // namespace blocq
