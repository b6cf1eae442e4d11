#pragma once

#include <memory>
#include <string>
#include <vector>

#include "blocq/survey.h"
#include "host_graph.h"
#include "onnx_writer.h"
#include "options.h"

namespace blocq::ort {

/// Tells a constant from its replacement without keeping a copy.
class Fingerprint {
 public:
  explicit Fingerprint(const Constant& constant);

  const std::string& name() const { return name_; }
  /// A lasting constant must also be at the same address, since Blocq may go on reading it there.
  bool matches(Ort::ConstValue value) const {
    return *this == Fingerprint({name_, value, address_ != nullptr});
  }
  bool operator==(const Fingerprint&) const = default;

 private:
  std::string name_;
  ONNXTensorElementDataType type_;
  Shape shape_;
  const void* address_ = nullptr;
  std::uint64_t hash_ = 0;
};

/// A group that Blocq has loaded. It outlives the host's graph.
struct LoadedPart {
  /// Loads it anew, for other shapes or constants.
  void reload(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& given);

  Session session;
  OnnxWriter writer;
  /// Empty with the option release_weights.
  std::vector<Fingerprint> constants;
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
  /// For each input, whether the host checks it against its declared shape.
  std::vector<bool> checked_;
  std::vector<Constant> constants_;
  WrittenModel model_;
  std::unique_ptr<Survey> survey_;
};

}  // namespace blocq::ort
