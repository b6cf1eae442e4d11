#pragma once

#include <onnx/onnx_pb.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace blocq {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// The node's own name or, if it has none, one made of its position, type and output.
std::string source_name(const onnx::NodeProto& node, int position);
/// Such as "node 'conv1' (Conv)".
std::string describe(const onnx::NodeProto& node, int position);

/// The names that a node's subgraphs take from the graphs around them, each once.
std::vector<std::string_view> captured_names(const onnx::NodeProto& node);

/// Positions in an order where each node follows those that feed it; the given order if that is one.
/// Throws if there is a cycle or two nodes have an output of the same name.
std::vector<int> running_order(const NodeProtos& nodes);
/// The same without the nodes that none of `results` depends on.
std::vector<int> needed_order(const NodeProtos& nodes, std::span<const std::string_view> results);

std::vector<std::string_view> output_names(const onnx::GraphProto& graph);

}  // namespace blocq
