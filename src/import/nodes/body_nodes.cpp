#include "import/nodes/body_nodes.h"

#include <algorithm>
#include <optional>

#include "import/graph/graph_reader.h"
#include "import/nodes/container_nodes.h"
#include "ops/control/captures.h"

namespace blocq {
namespace {

class BodyNode {
 public:
  BodyNode(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node, ValueIds inputs)
      : context_(context),
        scope_(scope),
        emit_(emit),
        node_(node),
        attributes_(scope.attributes_of(node)),
        inputs_(std::move(inputs)) {}

  // Only the results of an If and the values that a Loop carries may be containers.
  ValueIds read_control_flow(OpSpec spec) {
    inputs_.resize(std::max<std::size_t>(inputs_.size(), is("Loop") ? 2 : 1), kNoValue);
    std::vector<Argument> arguments = is("If") ? std::vector<Argument>() : inputs_as_arguments();
    std::optional<std::vector<Container>> yields;
    if (!is("If")) yields.emplace();
    if (is("Loop")) {
      arguments[0].type = DType::Int64;
      arguments[1].type = DType::Bool;
      for (const Argument& carried : std::span(arguments).subspan(1)) yields->push_back(carried.container);
    } else if (is("Scan") && spec.opset < 9) {
      arguments.erase(arguments.begin());
    }
    const std::size_t own_inputs = inputs_.size();
    const std::vector<Capture> captures = capture();
    spec.attributes.set(std::string(kCapturesAttribute),
                        static_cast<std::int64_t>(inputs_.size() - own_inputs));
    for (const auto& [name, proto] : attributes_) {
      if (!proto->has_g()) continue;
      ReadBody body = read_body(name, proto->g(), arguments, captures);
      if (!yields) yields = body.yields;
      require_yields(body.yields, *yields);
      spec.attributes.set(std::string(name), std::make_shared<const Graph>(std::move(body.graph)));
    }
    ValueIds outputs = emit_.add(make_op(std::move(spec)), inputs_);
    // A Loop's body yields the condition first.
    for (std::size_t i = 0, from = is("Loop") ? 1 : 0; yields && i < outputs.size() && from < yields->size();
         ++i, ++from)
      scope_.set_container(outputs[i], (*yields)[from]);
    return outputs;
  }

  ValueIds read_sequence_map() {
    const auto found = attributes_.find("body");
    if (attributes_.size() != 1 || found == attributes_.end() || !found->second->has_g())
      fail("it takes one attribute, the graph 'body'");
    std::vector<Argument> arguments = inputs_as_arguments();
    if (arguments.empty() || !arguments[0].container.sequence) fail("input 0 must be a sequence");
    for (Argument& argument : arguments) {
      if (argument.container.optional) fail("it takes no optional values");
      if (argument.container.sequence) argument = {argument.container.item_type, {}};
    }
    ReadBody body = read_body("body", found->second->g(), arguments, capture());
    require_yields(body.yields, {});
    return emit_sequence_map(scope_, emit_, std::move(body.graph), inputs_, arguments.size());
  }

 private:
  bool is(std::string_view type) const { return node_.op_type() == type; }

  std::vector<Argument> inputs_as_arguments() const {
    std::vector<Argument> arguments;
    for (const ValueId input : inputs_)
      arguments.push_back({emit_.graph().type_of(input), scope_.container(input)});
    return arguments;
  }

  // Finds the outer values that the subgraphs use, and appends those that are not constants to the node's
  // inputs.
  std::vector<Capture> capture() {
    std::vector<Capture> captures;
    for (const std::string_view name : captured_names(node_)) {
      // An undefined name is reported when the subgraph is read, where the error can name the node that uses
      // it.
      if (!scope_.has(name)) continue;
      const ValueId id = scope_.value(name);
      captures.push_back({name, id == kNoValue ? nullptr : &emit_.graph().values[id], scope_.container(id)});
      if (id != kNoValue && !emit_.graph().constant(id)) inputs_.push_back(id);
    }
    return captures;
  }

  struct ReadBody {
    Graph graph;
    /// One for each output.
    std::vector<Container> yields;
  };

  ReadBody read_body(std::string_view name, const onnx::GraphProto& proto,
                     std::span<const Argument> arguments, std::span<const Capture> captures) {
    Scope inner(&scope_);
    try {
      ReadBody body{read_subgraph(context_, inner, proto, arguments, captures), {}};
      for (const ValueId output : body.graph.outputs) body.yields.push_back(inner.container(output));
      return body;
    } catch (const Error& error) {
      fail("in its ", printable(name), ": ", error.what());
    }
  }

  static void require_yields(std::span<const Container> yields, std::span<const Container> expected) {
    for (std::size_t i = 0; i < yields.size(); ++i) {
      const Container wanted = i < expected.size() ? expected[i] : Container();
      if (yields[i] != wanted)
        fail("output ", i, " of its subgraph must be ", describe(wanted), ", but is ", describe(yields[i]));
    }
  }

  ModelContext& context_;
  Scope& scope_;
  Emitter& emit_;
  const onnx::NodeProto& node_;
  AttributeProtos attributes_;
  ValueIds inputs_;
};

}  // namespace

ValueIds read_control_flow(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           OpSpec spec, ValueIds inputs) {
  return BodyNode(context, scope, emit, node, std::move(inputs)).read_control_flow(std::move(spec));
}

ValueIds read_sequence_map(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           ValueIds inputs) {
  return BodyNode(context, scope, emit, node, std::move(inputs)).read_sequence_map();
}

}  // namespace blocq
