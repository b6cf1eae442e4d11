#include "import/node_reader.h"

#include <algorithm>

#include "base/limits.h"
#include "import/attention.h"
#include "import/attribute_reader.h"
#include "import/compositions.h"
#include "import/graph_reader.h"
#include "import/legacy.h"
#include "import/schemas.h"
#include "ops/control/captures.h"

namespace blocq {
namespace {

template <class Names>
std::size_t count_to_last_named(const Names& names) {
  int count = names.size();
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

// Imports one node, whichever route it takes.
class NodeReader {
 public:
  NodeReader(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node)
      : context_(context),
        scope_(scope),
        emit_(emit),
        node_(node),
        domain_(canonical_domain(node.domain())),
        attributes_(scope.attributes_of(node)) {
    for (const std::string& name : node.input()) inputs_.push_back(scope.value(name));
    while (!inputs_.empty() && inputs_.back() == kNoValue) inputs_.pop_back();
  }

  ValueIds read() {
    switch (route_of(node_, context_.functions)) {
      case Route::Constant:
        return {emit_.constant(read_constant(attributes_, context_.tensors))};
      case Route::Kernel:
        return read_kernel();
      case Route::Composition:
        return expand_composition(emit_, spec_without_graphs(), inputs_);
      case Route::LocalFunction:
        return call(*context_.functions.find(node_));
      case Route::StandardFunction:
        return read_standard_function();
      default:
        fail("operator ", quote(domain_.empty() ? node_.op_type() : str(domain_, '.', node_.op_type())),
             " is not supported");
    }
  }

 private:
  OpSpec spec_without_graphs() {
    // How Split cuts depends on its number of outputs, named or not.
    const std::size_t outputs =
        node_.op_type() == "Split"
            ? node_.output_size()
            : std::max<std::size_t>(count_to_last_named(node_.output()), node_.output().empty() ? 0 : 1);
    OpSpec spec{domain_, node_.op_type(), scope_.opset(domain_), {}, outputs};
    for (const auto& [name, proto] : attributes_) {
      if (!proto->has_g() || !is_control_flow())
        spec.attributes.set(std::string(name), read_attribute(name, *proto, context_.tensors));
    }
    return spec;
  }

  ValueIds read_standard_function() {
    // Making the body also checks the node against its schema.
    const onnx::FunctionProto body =
        function_body(resolved_node(), domain_, scope_.opset(domain_), input_infos());
    if (domain_.empty() && node_.op_type() == "Attention") {
      if (auto outputs = expand_attention(emit_, spec_without_graphs(), inputs_)) return *outputs;
    }
    return call(body);
  }

  bool is_control_flow() const {
    return domain_.empty() &&
           (node_.op_type() == "If" || node_.op_type() == "Loop" || node_.op_type() == "Scan");
  }

  ValueIds read_kernel() {
    OpSpec spec = spec_without_graphs();
    upgrade_legacy_node(emit_, spec, inputs_);
    if (is_control_flow()) add_subgraphs(spec);
    if (!spec.attributes.entries().empty()) return emit_.add(make_op(std::move(spec)), inputs_);
    OpPtr& op = context_.plain_ops[{find_op(spec.domain, spec.type), spec.opset, spec.output_count}];
    if (!op) op = make_op(std::move(spec));
    return emit_.add(op, inputs_);
  }

  // Subgraphs need not declare the types of their inputs.
  std::vector<DType> body_input_types(const OpSpec& spec) const {
    if (spec.type == "If") return {};
    std::vector<DType> types = emit_.graph().types_of(inputs_);
    if (spec.type == "Loop") {
      types[0] = DType::Int64;
      types[1] = DType::Bool;
    } else if (spec.opset < 9) {
      types.erase(types.begin());
    }
    return types;
  }

  void add_subgraphs(OpSpec& spec) {
    inputs_.resize(std::max<std::size_t>(inputs_.size(), spec.type == "Loop" ? 2 : 1), kNoValue);
    const std::vector<DType> types = body_input_types(spec);
    const std::size_t own_inputs = inputs_.size();
    std::vector<Capture> captures;
    for (const std::string_view name : captured_names(node_)) {
      // The subgraph reports a name that is nowhere, with the node that uses it.
      if (!scope_.has(name)) continue;
      const ValueId id = scope_.value(name);
      captures.push_back({name, id == kNoValue ? nullptr : &emit_.graph().values[id]});
      if (id != kNoValue && !emit_.graph().constant(id)) inputs_.push_back(id);
    }
    spec.attributes.set(std::string(kCapturesAttribute),
                        static_cast<std::int64_t>(inputs_.size() - own_inputs));
    for (const auto& [name, proto] : attributes_) {
      if (!proto->has_g()) continue;
      Scope inner(&scope_);
      try {
        spec.attributes.set(std::string(name), std::make_shared<const Graph>(read_subgraph(
                                                   context_, inner, proto->g(), types, captures)));
      } catch (const Error& error) {
        fail("in its ", printable(name), ": ", error.what());
      }
    }
  }

  // Only constants have a shape here, since what a model declares of its inner values may be stale.
  std::vector<ValueInfo> input_infos() const {
    std::vector<ValueInfo> infos;
    for (const ValueId input : inputs_) {
      ValueInfo& info = infos.emplace_back();
      info.type = emit_.graph().type_of(input);
      if (const Tensor* constant = emit_.graph().constant(input)) {
        info.shape.emplace();
        for (const std::int64_t size : constant->shape()) info.shape->push_back({size, {}});
      }
    }
    return infos;
  }

  // The node as it would read outside any function.
  onnx::NodeProto resolved_node() const {
    onnx::NodeProto node;
    node.set_op_type(node_.op_type());
    for (int i = 0; i < std::ssize(inputs_); ++i)
      node.add_input(inputs_[i] == kNoValue ? "" : node_.input(i));
    *node.mutable_output() = node_.output();
    for (const auto& [name, proto] : attributes_) (*node.add_attribute() = *proto).set_name(name);
    return node;
  }

  AttributeProtos arguments_for(const onnx::FunctionProto& function) const {
    AttributeProtos arguments;
    for (const auto& initial : function.attribute_proto()) arguments[initial.name()] = &initial;
    for (const auto& [name, proto] : attributes_) {
      if (!arguments.contains(name) &&
          std::ranges::find(function.attribute(), name) == function.attribute().end())
        fail("attribute ", quote(name), " is not one of the function's");
      arguments[name] = proto;
    }
    return arguments;
  }

  ValueIds call(const onnx::FunctionProto& function) {
    if (std::ssize(inputs_) > function.input_size())
      fail("it has ", inputs_.size(), " inputs, but takes at most ", function.input_size());
    count_expanded_nodes(context_, function.node_size());
    Scope inner(&scope_);
    inner.import_opsets(function.opset_import());
    inner.set_arguments(arguments_for(function));
    inputs_.resize(function.input_size(), kNoValue);
    for (int i = 0; i < function.input_size(); ++i) inner.bind(function.input(i), inputs_[i]);
    for (const int position : running_order(function.node())) {
      try {
        read_node(context_, inner, emit_, function.node(position));
      } catch (const Error& error) {
        fail("in its body: ", describe(function.node(position), position), ": ", error.what());
      }
    }
    ValueIds outputs;
    for (int i = 0; i < std::min(node_.output_size(), function.output_size()); ++i)
      outputs.push_back(node_.output(i).empty() ? kNoValue : inner.value(function.output(i)));
    return outputs;
  }

  ModelContext& context_;
  Scope& scope_;
  Emitter& emit_;
  const onnx::NodeProto& node_;
  std::string domain_;
  AttributeProtos attributes_;
  ValueIds inputs_;
};

}  // namespace

void count_expanded_nodes(ModelContext& context, std::int64_t count) {
  context.expanded_nodes += count;
  if (context.expanded_nodes > limits::kMaxExpandedNodes)
    fail("functions and subgraphs expand past the limit of ", limits::kMaxExpandedNodes, " nodes");
}

ValueId read_node(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node) {
  const ValueIds outputs = NodeReader(context, scope, emit, node).read();
  const std::size_t count = count_to_last_named(node.output());
  if (count > outputs.size()) fail("it has ", count, " outputs, but yields only ", outputs.size());
  ValueId first = kNoValue;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& name = node.output(static_cast<int>(i));
    if (name.empty()) continue;
    if (scope.has(name)) fail("its output ", quote(name), " is also an input or an initializer");
    scope.bind(name, outputs[i]);
    if (first == kNoValue) first = outputs[i];
  }
  return first;
}

}  // namespace blocq
