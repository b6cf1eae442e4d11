#include "import/nodes/node_reader.h"

#include <algorithm>

#include "base/limits.h"
#include "import/compositions.h"
#include "import/nodes/attention.h"
#include "import/nodes/attribute_reader.h"
#include "import/nodes/body_nodes.h"
#include "import/nodes/container_nodes.h"
#include "import/nodes/legacy.h"
#include "import/nodes/schemas.h"
#include "ir/traits.h"
#include "ops/random/dropout.h"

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
    const Route route = route_of(node_, context_.functions);
    if (is("SequenceMap")) return read_sequence_map(context_, scope_, emit_, node_, inputs_);
    if (is("Identity") && inputs_.size() == 1 && !scope_.container(inputs_[0]).is_tensor()) return inputs_;
    if (route != Route::Container && route != Route::LocalFunction)
      require_tensors(is("Loop") ? 2 : inputs_.size());
    switch (route) {
      case Route::Container:
        return read_container();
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
    if (is("Attention")) {
      if (auto outputs = expand_attention(emit_, spec_without_graphs(), inputs_)) return *outputs;
    }
    return call(body);
  }

  bool is(std::string_view type) const { return domain_.empty() && node_.op_type() == type; }
  bool is_control_flow() const { return is("If") || is("Loop") || is("Scan"); }

  void require_tensors(std::size_t count) const {
    for (std::size_t i = 0; i < std::min(count, inputs_.size()); ++i) {
      if (const Container container = scope_.container(inputs_[i]); !container.is_tensor())
        fail("input ", i, " must be a tensor, but is ", describe(container));
    }
  }

  ValueIds read_container() {
    const auto type = is("Optional") ? attributes_.extract("type") : AttributeProtos::node_type();
    return {read_container_node(scope_, emit_, spec_without_graphs(), inputs_,
                                type ? &type.mapped()->tp() : nullptr)};
  }

  // A training mode that is not a constant yet may still fold to one.
  bool may_train() const {
    if (!is("Dropout") || inputs_.size() < 3) return false;
    const Tensor* mode = emit_.graph().constant(inputs_[2]);
    return !mode || mode->size() != 1 || number_at(*mode) != 0;
  }

  ValueIds read_kernel() {
    OpSpec spec = spec_without_graphs();
    upgrade_legacy_node(emit_, spec, inputs_);
    if (is_control_flow()) return read_control_flow(context_, scope_, emit_, node_, std::move(spec), inputs_);
    if (may_train()) spec = training_dropout_spec(spec);
    if (!spec.attributes.entries().empty()) return emit_.add(make_op(std::move(spec)), inputs_);
    OpPtr& op = context_.plain_ops[{find_op(spec.domain, spec.type), spec.opset, spec.output_count}];
    // A random operator holds its generator, so each node has its own.
    if (!op || op->traits().runs_every_call) op = make_op(std::move(spec));
    return emit_.add(op, inputs_);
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

  // A copy of the node with its attribute references resolved and its omitted inputs blank.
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
    std::vector<std::string_view> results;
    for (int i = 0; i < std::min(node_.output_size(), function.output_size()); ++i)
      results.push_back(node_.output(i).empty() ? std::string_view() : function.output(i));
    for (const int position : needed_order(function.node(), results)) {
      try {
        read_node(context_, inner, emit_, function.node(position));
      } catch (const Error& error) {
        fail("in its body: ", describe(function.node(position), position), ": ", error.what());
      }
    }
    ValueIds outputs;
    for (const std::string_view name : results) outputs.push_back(inner.value(name));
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
