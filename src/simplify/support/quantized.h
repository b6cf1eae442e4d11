#pragma once

#include <optional>

#include "ir/quantization.h"
#include "rewrite/graph_view.h"

// Readers of QuantizeLinear and DequantizeLinear nodes.
namespace blocq {

/// Whether the node has one scale and one zero point, constant or not.
bool is_per_tensor(const GraphView& graph, const Node& node);
/// The node's parameters, if they are constant and per tensor, between float32 and an 8-bit type.
std::optional<Quantization> quantization_of(const GraphView& graph, const Node& node);

/// Constant 8-bit quantization along one axis. The tensors are float32, and shaped to broadcast over the
/// data.
struct ChannelQuantization {
  DType type = DType::UInt8;
  Tensor scales;
  Tensor zero_points;
  /// Set if all channels have the same zero point.
  std::optional<std::int32_t> common_zero_point;
};
/// The node's parameters, if they are constant and per channel. Empty also if the axis cannot be resolved
/// before run time.
std::optional<ChannelQuantization> channel_quantization_of(const GraphView& graph, const Node& node);

/// The 8-bit tensor and parameters behind a per-tensor DequantizeLinear. For any other value, the value
/// itself with no quantization.
struct Stored {
  ValueId value = kNoValue;
  std::optional<Quantization> quantization;
};
Stored stored_form(const GraphView& graph, ValueId value);

}  // namespace blocq
