#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <string_view>
#include <tuple>

namespace blocq {

/// A node's domain, with ONNX's own always empty.
std::string_view canonical_domain(std::string_view domain);

/// The functions that a model defines.
class LocalFunctions {
 public:
  explicit LocalFunctions(const onnx::ModelProto& model);

  /// Null if the node calls none of them.
  const onnx::FunctionProto* find(const onnx::NodeProto& node) const;

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<Key, const onnx::FunctionProto*> functions_;
};

/// How a node is imported.
enum class Route : std::uint8_t {
  Constant,
  Kernel,
  /// An operator on sequences or optional values.
  Container,
  Composition,
  LocalFunction,
  StandardFunction,
  Unsupported
};

Route route_of(const onnx::NodeProto& node, const LocalFunctions& functions);

/// Throws an error that lists every unsupported operator of the graph, its subgraphs and the functions it
/// calls. Nodes that nothing reads do not count.
void check_operators(const onnx::GraphProto& graph, const LocalFunctions& functions);

}  // namespace blocq
