#include <nlohmann/json.hpp>

#include "blocq/explanation.h"

namespace blocq {
namespace {

using Json = nlohmann::ordered_json;

Json index_or_null(int index) { return index < 0 ? Json() : Json(index); }

Json json_of(const Dim& dim) {
  return dim.known() ? Json(dim.size) : dim.symbol.empty() ? Json() : Json(dim.symbol);
}

Json json_of(const ValueInfo& input) {
  Json shape;
  if (input.shape) {
    shape = Json::array();
    for (const Dim& dim : *input.shape) shape.push_back(json_of(dim));
  }
  return {{"name", input.name}, {"type", to_string(input.type)}, {"shape", shape}};
}

Json json_of(const NodeReport& node) {
  return {{"name", node.name},
          {"op", node.op},
          {"placement", to_string(node.placement)},
          {"kernel", node.kernel},
          {"reason", node.reason},
          {"region", index_or_null(node.region)},
          {"contraction", node.contraction},
          {"macs", node.macs}};
}

Json json_of(const WeightReport& weight) {
  return {{"name", weight.name},
          {"layout", weight.layout},
          {"kernel_layout", weight.kernel_layout},
          {"logical_shape", weight.logical_shape},
          {"padded_shape", weight.padded_shape},
          {"stored_shape", weight.stored_shape}};
}

Json json_of(const LayerReport& layer) {
  return {{"name", layer.name},
          {"op", layer.op},
          {"kernel", layer.kernel},
          {"region", index_or_null(layer.region)},
          {"macs", layer.macs},
          {"sources", layer.sources},
          {"inputs", layer.inputs},
          {"weight", index_or_null(layer.weight)},
          {"output_type", to_string(layer.output_type)},
          {"output_shape", layer.output_shape},
          {"arithmetic", layer.arithmetic},
          {"float_reason", layer.float_reason}};
}

template <class T>
Json list_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(json_of(item));
  return list;
}

}  // namespace

std::string to_json(const Explanation& explanation) {
  Json json;
  json["cpu"] = explanation.cpu;
  json["isa"] = explanation.isa;
  json["threads"] = explanation.threads;
  json["regions"] = explanation.regions;
  json["offloaded_mac_share"] = explanation.offloaded_mac_share;
  json["quantized_mac_share"] = explanation.quantized_mac_share;
  json["total_macs"] = explanation.total_macs;
  json["inputs"] = list_of(explanation.inputs);
  json["shapes_assumed"] = explanation.shapes_assumed;
  json["nodes"] = list_of(explanation.nodes);
  json["weights"] = list_of(explanation.weights);
  json["layers"] = list_of(explanation.layers);
  // A name may hold any bytes; those that are not UTF-8 become U+FFFD.
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace blocq
