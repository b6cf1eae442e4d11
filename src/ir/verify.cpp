#include "ir/graph.h"
#include "ir/registry.h"

namespace blocq {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), defined_(graph.values.size()) {}

  void run() {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (const Tensor* constant = graph_.constant(id)) define(id, constant->type());
    }
    for (const ValueId id : graph_.inputs) define(id, value(id).type);
    for (const Node& node : graph_.nodes) blaming(node, [&] { check(node); });
    if (graph_.outputs.size() != graph_.declared_outputs.size())
      fail("the graph's outputs and their names differ in number");
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      use(graph_.outputs[i]);
      const ValueInfo& declared = graph_.declared_outputs[i];
      const DType type = graph_.type_of(graph_.outputs[i]);
      if (type != declared.type)
        fail("output ", quote(declared.name), " is declared as ", declared.type, " but is ", type);
    }
  }

 private:
  const Value& value(ValueId id) const {
    if (id < 0 || id >= std::ssize(graph_.values)) fail("there is no value number ", id);
    return graph_.values[id];
  }

  void define(ValueId id, DType type) {
    const Value& info = value(id);
    if (defined_[id]) fail("tensor ", quote(info.name), " is defined twice");
    if (info.type == DType::Undefined) fail("tensor ", quote(info.name), " has no type");
    if (info.type != type) fail("tensor ", quote(info.name), " is marked as ", info.type, " but is ", type);
    defined_[id] = true;
  }

  void use(ValueId id) const {
    const Value& info = value(id);
    if (!defined_[id]) fail("tensor ", quote(info.name), " is used before it is defined");
  }

  void check(const Node& node) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) use(id);
    }
    const std::vector<DType> types = checked_result_types(*node.op, graph_.types_of(node.inputs));
    if (types.size() != node.outputs.size())
      fail("it has ", node.outputs.size(), " outputs, not ", types.size());
    for (std::size_t i = 0; i < types.size(); ++i) define(node.outputs[i], types[i]);
    for (const int source : node.span.sources) {
      if (source < 0 || source >= std::ssize(graph_.sources)) fail("there is no source node number ", source);
    }
  }

  const Graph& graph_;
  std::vector<bool> defined_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace blocq
