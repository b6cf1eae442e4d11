#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "import/graph/container.h"
#include "import/graph/name_table.h"
#include "ir/graph.h"

namespace blocq {

using AttributeProtos = std::map<std::string_view, const onnx::AttributeProto*>;
using OpsetProtos = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// Maps names to values within one graph or one function call. The names point into protos, which must
/// outlive the scope.
class Scope {
 public:
  Scope() = default;
  /// An empty scope one level deeper, with the same opsets and arguments, for values of the same graph.
  explicit Scope(const Scope* outer);

  /// Makes this the scope of a new graph, which numbers its values anew.
  void start_graph(std::size_t names);

  void import_opsets(const OpsetProtos& opsets);
  int opset(const std::string& domain) const;

  /// Sets the attributes of the call that this scope is the body of.
  void set_arguments(AttributeProtos arguments) { arguments_ = std::move(arguments); }
  /// A node's attributes, with each reference replaced by the call's argument or left out.
  AttributeProtos attributes_of(const onnx::NodeProto& node) const;

  bool has(std::string_view name) const { return values_.find(name) != nullptr; }
  /// Replaces any earlier meaning of the name.
  void bind(std::string_view name, ValueId value);
  /// Makes any later value() of the name fail with this message.
  void spoil(std::string_view name, std::string problem);
  /// kNoValue for the empty name, and for an input that a call left out.
  ValueId value(std::string_view name) const;
  /// Like value(), but never fails, even after spoil(). kNoValue for an unknown name.
  ValueId value_if_any(std::string_view name) const;

  /// kNoValue counts as a tensor.
  Container container(ValueId value) const;
  void set_container(ValueId value, const Container& container);

  void declare(const onnx::ValueInfoProto& info) { declared_[info.name()] = &info; }
  /// The type and shape that the model declares, or nothing if Blocq lacks that type. The shape is unchecked,
  /// and tools that edit models often leave it stale, so no result may depend on it.
  ValueInfo declared(std::string_view name) const;

 private:
  using Containers = std::unordered_map<ValueId, Container>;

  int depth_ = 0;
  std::map<std::string_view, std::int64_t> opsets_;
  AttributeProtos arguments_;
  NameTable values_;
  /// Shared with the scopes of the functions that the graph calls.
  std::shared_ptr<Containers> containers_;
  std::unordered_map<std::string_view, std::string> problems_;
  std::unordered_map<std::string_view, const onnx::ValueInfoProto*> declared_;
};

}  // namespace blocq
