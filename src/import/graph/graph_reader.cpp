#include "import/graph/graph_reader.h"

#include <algorithm>
#include <unordered_set>

#include "import/file/value_info.h"
#include "import/unsupported.h"

namespace blocq {
namespace {

// A placeholder for types that Blocq lacks. Only unsupported nodes read such values.
constexpr DType kStandInType = DType::UInt8;

class GraphReader {
 public:
  GraphReader(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
              const ImportOptions& options)
      : context_(context), scope_(scope), proto_(proto), keep_unsupported_(options.keep_unsupported) {
    const std::size_t names = proto.node_size() + proto.initializer_size() + proto.input_size();
    scope.start_graph(names);
    graph_.values.reserve(names);
    graph_.nodes.reserve(proto.node_size());
    graph_.sources.reserve(proto.node_size());
    for (int i = 0; i < proto.node_size(); ++i)
      graph_.sources.push_back({source_name(proto.node(i), i), proto.node(i).op_type()});
    for (const auto* infos : {&proto.value_info(), &proto.output(), &proto.input()}) {
      for (const auto& info : *infos) scope.declare(info);
    }
    const auto add_unless_fed = [&](const std::string& name, const auto& tensor) {
      if (!options.fed_initializers.contains(name)) add_initializer(name, tensor);
    };
    for (const auto& tensor : proto.initializer()) add_unless_fed(tensor.name(), tensor);
    for (const auto& tensor : proto.sparse_initializer()) add_unless_fed(tensor.values().name(), tensor);
    // An initializer may be listed as an input too, and before IR version 4 it had to be.
    for (const auto& input : proto.input()) {
      if (!scope.has(input.name())) inputs_.push_back(&input);
    }
  }

  Graph read_main() && {
    for (const auto* input : inputs_) add_main_input(*input);
    if (proto_.output().empty()) fail("the graph has no outputs");
    is_main_ = true;
    return finish();
  }

  Graph read_nested(std::span<const Argument> arguments, std::span<const Capture> captures) && {
    if (inputs_.size() != arguments.size())
      fail("the graph has ", inputs_.size(), " inputs, but is given ", arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const std::string& name = inputs_[i]->name();
      const auto& [type, container] = arguments[i];
      if (type == DType::Undefined) fail("input ", quote(name), " is given no value");
      add_input({name, type, container.is_tensor() ? scope_.declared(name).shape : std::nullopt}, name);
      scope_.set_container(graph_.inputs.back(), container);
    }
    std::unordered_set<std::string_view> results;
    for (const auto& node : proto_.node()) results.insert(node.output().begin(), node.output().end());
    for (const auto& [name, value, container] : captures) {
      const ValueId id = !value ? kNoValue
                         : value->constant.defined()
                             ? graph_.add_constant(std::string(name), value->constant)
                             : graph_.add_input({std::string(name), value->type, std::nullopt});
      scope_.set_container(id, container);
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
    // A host asks about every node, also one that nothing reads.
    const std::vector<int> order =
        keep_unsupported_ ? running_order(proto_.node()) : needed_order(proto_.node(), output_names(proto_));
    for (const int position : order) add_node(position);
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
      if (keep_unsupported_) refuse_container_outputs(node);
    } catch (const Error& error) {
      if (!keep_unsupported_) fail(describe(node, position), ": ", error.what());
      emit.discard();
      add_stand_in(emit, node, error.what());
    }
    for (const std::string& name : node.output()) {
      if (!name.empty()) emit.name(scope_.value_if_any(name), name);
    }
    emit.finish({graph_.sources[position].name, {position}}, result);
  }

  // Marks the node as unsupported, so that add_output() does not fail the whole graph over a container.
  void refuse_container_outputs(const onnx::NodeProto& node) const {
    for (const std::string& name : node.output()) {
      const Container container = scope_.container(scope_.value_if_any(name));
      if (!container.is_tensor() &&
          std::ranges::count(proto_.output(), name, &onnx::ValueInfoProto::name) > 0)
        fail("it yields ", describe(container), ", which is not supported as a model's output");
    }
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
    const Container container = scope_.container(id);
    if (is_main_ && !container.is_tensor())
      fail("it is ", describe(container), ", which is not supported as a model's output");
    ValueInfo info;
    if (container.is_tensor())
      info = keep_unsupported_ ? scope_.declared(output.name()) : read_value_info(output);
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
  bool is_main_ = false;
  std::vector<const onnx::ValueInfoProto*> inputs_;
  Graph graph_;
};

}  // namespace

Graph read_main_graph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                      const ImportOptions& options) {
  return GraphReader(context, scope, proto, options).read_main();
}

Graph read_subgraph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                    std::span<const Argument> arguments, std::span<const Capture> captures) {
  count_expanded_nodes(context, proto.node_size());
  return GraphReader(context, scope, proto, {}).read_nested(arguments, captures);
}

}  // namespace blocq
