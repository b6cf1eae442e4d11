#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "blocq/explanation.h"
#include "blocq/options.h"
#include "blocq/session.h"

namespace blocq {

/// What a session would do with one node of a model.
struct NodeSurvey {
  /// If false, a model with this node cannot be loaded, and `reason` says why.
  bool supported = true;
  Placement placement = Placement::Fallback;
  std::string reason;
  /// Whether the node is, or is fused into, a conv, dense, matmul or recurrent layer. Control flow counts as
  /// the layers in its bodies.
  bool heavy = false;
  /// Whether that layer multiplies 8-bit values, which other engines may saturate, or has block-quantized
  /// weights.
  bool quantized = false;
  /// The elements of that layer's constant weight, counted at one of its nodes.
  std::int64_t weight_size = 0;
};

/// For hosts that hand Blocq parts of a model. It tells what a session would do with each node, and can then
/// become that session without reading the model again. A part's inputs and outputs must be tensors, but
/// sequences may pass between its nodes.
class BLOCQ_API Survey {
 public:
  /// The raw data of an initializer that the model marks as external.
  struct Constant {
    std::span<const std::byte> bytes;
    /// Whether they are there in every call of the session, which then needs no copy.
    bool lasting = false;
  };
  using Constants = std::map<std::string, Constant>;

  /// Nothing is packed or planned, and unsupported nodes are not an error. The memory of `onnx` and of the
  /// constants must outlive the survey, but not the session.
  Survey(std::span<const std::byte> onnx, Constants constants, const Options& options);
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  ~Survey();

  /// One for each node of the main graph, in the model's order.
  const std::vector<NodeSurvey>& nodes() const { return nodes_; }
  /// Throws if a node is not supported.
  Session load() &&;

 private:
  struct Source;

  std::unique_ptr<Source> source_;
  std::vector<NodeSurvey> nodes_;
};

/// Survey::nodes() of a model that holds its own constants.
BLOCQ_API std::vector<NodeSurvey> survey(std::span<const std::byte> onnx, const Options& options = {});

/// The latest version of the default domain that a model may use.
BLOCQ_API int newest_supported_opset();

}  // namespace blocq
