#include "import/graph_reader.h"

#include <algorithm>
#include <unordered_set>

#include "import/unsupported.h"

namespace blocq {
namespace {

// The type given to a value that Blocq cannot hold, which only nodes that cannot run ever see.
constexpr DType kStandInType = DType::UInt8;

class GraphReader {
 public:
  GraphReader(ModelContext& context, Scope& scope, const onnx::GraphProto& proto, bool keep_unsupported)
      : context_(context), scope_(scope), proto_(proto), keep_unsupported_(keep_unsupported) {
    const std::size_t names = proto.node_size() + proto.initializer_size() + proto.input_size();
    scope.reserve(names);
    graph_.values.reserve(names);
    graph_.nodes.reserve(proto.node_size());
    for (const auto* infos : {&proto.value_info(), &proto.output(), &proto.input()}) {
      for (const auto& info : *infos) scope.declare(info);
    }
    for (const auto& tensor : proto.initializer()) add_initializer(tensor.name(), tensor);
    for (const auto& tensor : proto.sparse_initializer()) add_initializer(tensor.values().name(), tensor);
    // Old IR versions list every initializer as an input too.
    for (const auto& input : proto.input()) {
      if (!scope.has(input.name())) inputs_.push_back(&input);
    }
  }

  Graph read_main() && {
    for (const auto* input : inputs_) add_main_input(*input);
    graph_.sources.reserve(proto_.node_size());
    for (int i = 0; i < proto_.node_size(); ++i)
      graph_.sources.push_back({source_name(proto_.node(i), i), proto_.node(i).op_type()});
    if (proto_.output().empty()) fail("the graph has no outputs");
    return finish();
  }

  Graph read_nested(InputTypes types, std::span<const Capture> captures) && {
    if (inputs_.size() != types.size())
      fail("the graph has ", inputs_.size(), " inputs, but is given ", types.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (types[i] == DType::Undefined) fail("input ", quote(inputs_[i]->name()), " is given no value");
      add_input({inputs_[i]->name(), types[i], scope_.declared(inputs_[i]->name()).shape},
                inputs_[i]->name());
    }
    std::unordered_set<std::string_view> results;
    for (const auto& node : proto_.node()) results.insert(node.output().begin(), node.output().end());
    for (const auto& [name, value] : captures) {
      const ValueId id = !value ? kNoValue
                         : value->constant.defined()
                             ? graph_.add_constant(std::string(name), value->constant)
                             : graph_.add_input({std::string(name), value->type, std::nullopt});
      // The branches of an If share their captures, and one may reuse a name that the other captures.
      if (!scope_.has(name) && !results.contains(name)) scope_.bind(name, id);
    }
    return finish();
  }

 private:
  // A faulty initializer is reported by the node that uses it, and not at all if none does.
  template <class Proto>
  void add_initializer(const std::string& name, const Proto& tensor) {
    try {
      scope_.bind(name, graph_.add_constant(name, context_.tensors.read(tensor)));
    } catch (const Error& error) {
      scope_.spoil(name, str("initializer ", quote(name), ": ", error.what()));
    }
  }

  void add_input(ValueInfo info, std::string_view lasting_name) {
    if (scope_.has(lasting_name)) fail("input ", quote(lasting_name), " is listed twice");
    scope_.bind(lasting_name, graph_.add_input(std::move(info)));
  }

  void add_main_input(const onnx::ValueInfoProto& input) {
    ValueInfo info{input.name(), kStandInType, std::nullopt};
    std::string problem;
    try {
      ValueInfo declared = read_value_info(input);
      if (declared.type == DType::Undefined) fail("it has no element type");
      info = std::move(declared);
    } catch (const Error& error) {
      problem = str("input ", quote(input.name()), ": ", error.what());
      if (!keep_unsupported_) fail(problem);
    }
    add_input(std::move(info), input.name());
    if (!problem.empty()) scope_.spoil(input.name(), problem);
  }

  Graph finish() {
    for (const int position : running_order(proto_.node())) add_node(position);
    for (const auto& output : proto_.output()) {
      try {
        add_output(output);
      } catch (const Error& error) {
        fail("output ", quote(output.name()), ": ", error.what());
      }
    }
    return std::move(graph_);
  }

  void add_node(int position) {
    const onnx::NodeProto& node = proto_.node(position);
    Emitter emit(graph_);
    ValueId result = kNoValue;
    try {
      result = read_node(context_, scope_, emit, node);
    } catch (const Error& error) {
      if (!keep_unsupported_) fail(describe(node, position), ": ", error.what());
      emit.discard();
      add_stand_in(emit, node, error.what());
    }
    for (const std::string& name : node.output()) {
      if (!name.empty()) emit.name(scope_.value_if_any(name), name);
    }
    const bool is_main = !graph_.sources.empty();
    emit.finish(
        is_main ? Span{graph_.sources[position].name, {position}} : Span{source_name(node, position), {}},
        result);
  }

  void add_stand_in(Emitter& emit, const onnx::NodeProto& node, const std::string& cause) {
    ValueIds inputs;
    const auto use = [&](std::string_view name) {
      if (const ValueId id = scope_.value_if_any(name); id != kNoValue) inputs.push_back(id);
    };
    std::ranges::for_each(node.input(), use);
    std::ranges::for_each(captured_names(node), use);
    std::vector<DType> types(std::max(node.output_size(), 1), kStandInType);
    for (int i = 0; i < node.output_size(); ++i) {
      if (const DType type = scope_.declared(node.output(i)).type; type != DType::Undefined) types[i] = type;
    }
    const ValueIds outputs = emit.add(make_unsupported_op(node.op_type(), types, cause), inputs);
    graph_.nodes.back().reason = cause;
    for (int i = 0; i < node.output_size(); ++i) {
      const std::string& name = node.output(i);
      if (name.empty()) continue;
      scope_.bind(name, outputs[i]);
      if (scope_.declared(name).type == DType::Undefined)
        scope_.spoil(name, str("the type of ", quote(name), " is not known or not supported"));
    }
  }

  void add_output(const onnx::ValueInfoProto& output) {
    const ValueId id = keep_unsupported_ ? scope_.value_if_any(output.name()) : scope_.value(output.name());
    if (id == kNoValue && keep_unsupported_) return;
    if (id == kNoValue) fail("it has no value");
    ValueInfo info = keep_unsupported_ ? scope_.declared(output.name()) : read_value_info(output);
    const DType type = graph_.type_of(id);
    if (info.type != DType::Undefined && info.type != type && !keep_unsupported_)
      fail("it is declared as ", info.type, " but is ", type);
    graph_.outputs.push_back(id);
    graph_.declared_outputs.push_back({output.name(), type, std::move(info.shape)});
  }

  ModelContext& context_;
  Scope& scope_;
  const onnx::GraphProto& proto_;
  bool keep_unsupported_;
  std::vector<const onnx::ValueInfoProto*> inputs_;
  Graph graph_;
};

}  // namespace

Graph read_main_graph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                      bool keep_unsupported) {
  return GraphReader(context, scope, proto, keep_unsupported).read_main();
}

Graph read_subgraph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                    InputTypes input_types, std::span<const Capture> captures) {
  count_expanded_nodes(context, proto.node_size());
  return GraphReader(context, scope, proto, false).read_nested(input_types, captures);
}

}  // namespace blocq
