#pragma once

#include <memory>
#include <string>
#include <vector>

#include "blocq/survey.h"
#include "host_graph.h"
#include "onnx_writer.h"
#include "options.h"

namespace blocq::ort {

/// A group that Blocq has loaded. It outlives the host's graph.
struct LoadedPart {
  /// Tells a constant from another without keeping a copy.
  struct Fingerprint {
    ONNXTensorElementDataType type;
    Shape shape;
    std::uint64_t hash;

    static Fingerprint of(Ort::ConstValue value);
    bool operator==(const Fingerprint&) const = default;
  };

  /// Loads it anew, for other shapes or constants.
  void reload(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& given);

  Session session;
  OnnxWriter writer;
  /// By name. Empty if the host is told to release its own.
  std::vector<std::pair<std::string, Fingerprint>> constants;
};

/// A group of the host's nodes as a model of its own, which Blocq has surveyed. It is valid as long as the
/// graph.
class Part {
 public:
  Part(const HostGraph& graph, const Group& group, const Settings& settings);

  /// One for each node of the group.
  const std::vector<NodeSurvey>& nodes() const { return survey_->nodes(); }
  LoadedPart load() &&;

 private:
  /// Returns false if no input had a shape that the host does not check.
  bool drop_unchecked_shapes();
  void survey();

  const Settings& settings_;
  Boundary boundary_;
  OnnxWriter writer_;
  std::vector<ValueInfo> inputs_;
  /// For each input, whether the host holds it to its declared shape.
  std::vector<bool> checked_;
  std::vector<Constant> constants_;
  WrittenModel model_;
  std::unique_ptr<Survey> survey_;
};

}  // namespace blocq::ort
