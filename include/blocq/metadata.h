#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace blocq {

/// What a model says about itself. The texts may hold any bytes.
struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string graph_name;
  std::string domain;
  /// The model's doc_string.
  std::string description;
  /// The main graph's doc_string.
  std::string graph_description;
  /// The model's own version, not ONNX's.
  std::int64_t version = 0;
  /// ONNX's metadata_props. Of a repeated key, the last value counts.
  std::map<std::string, std::string> properties;

  bool operator==(const Metadata&) const = default;
};

}  // namespace blocq
