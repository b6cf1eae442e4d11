#include "base/dtype.h"
#include "ir/graph.h"

namespace blocq {
namespace {

template <class Items, class Show>
std::string joined(const Items& items, const Show& show) {
  std::string text;
  const char* separator = "";
  for (const auto& item : items) text += str(std::exchange(separator, ", "), show(item));
  return text;
}

struct AttributePrinter {
  PrintOptions options;

  std::string operator()(std::int64_t value) const { return str(value); }
  std::string operator()(float value) const { return str(value); }
  std::string operator()(const std::string& value) const { return quote(value); }
  std::string operator()(const Subgraph& value) const { return str("{\n", print(*value, options), '}'); }
  std::string operator()(const Tensor& value) const {
    return value.size() == 1 && value.data() ? str(value.type(), value.shape(), '{', number_at(value), '}')
                                             : str(value.type(), value.shape());
  }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    return str('[', joined(values, *this), ']');
  }
};

}  // namespace

std::string print(const Graph& graph, PrintOptions options) {
  const AttributePrinter show{options};
  const auto use = [&](ValueId id) {
    if (id == kNoValue) return std::string("_");
    const Tensor* constant = graph.constant(id);
    return constant ? show(*constant) : str('%', id);
  };
  const auto definition = [&](ValueId id) { return str('%', id, ": ", graph.type_of(id)); };

  std::string text;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    text += str("input ", definition(id), input.shape ? to_string(*input.shape) : "", ' ', quote(input.name),
                '\n');
  }
  for (const Node& node : graph.nodes) {
    const OpSpec& spec = node.op->spec();
    text += str(joined(node.outputs, definition), " = ", spec.domain, spec.domain.empty() ? "" : ".",
                spec.type, '(', joined(node.inputs, use), ')');
    for (const auto& [name, value] : spec.attributes.entries())
      text += str(' ', printable(name), '=', std::visit(show, value));
    if (node.region != kNoRegion) text += str(" @region", node.region);
    if (options.spans) {
      const auto source_name = [&](int source) { return quote(graph.sources[source].name); };
      text += str("  # ", quote(node.span.name), " from [", joined(node.span.sources, source_name), ']');
    }
    text += '\n';
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    text += str("output ", use(graph.outputs[i]), ' ', quote(graph.declared_outputs[i].name), '\n');
  }
  return text;
}

}  // namespace blocq
