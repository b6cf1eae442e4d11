#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "blocq/session.h"
#include "host.h"
#include "onnx_writer.h"
#include "options.h"

namespace blocq::ort {

/// One claimed group, as a Blocq session that the host calls like a kernel. Calls may overlap.
///
/// Two things that the host tells at load may prove wrong in a run, and the group is then loaded again: the
/// rank of an inner value, which the model may declare wrongly, and a constant, which the user may have
/// replaced through AddInitializer. The host shows a replacement to no plugin before the first run.
class FusedNode final : public OrtNodeComputeInfo {
 public:
  /// `model_inputs` is as for describe_inputs().
  FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const std::set<std::string>& model_inputs,
            Settings settings);

 private:
  /// Tells a constant from another without keeping a copy.
  struct Fingerprint {
    ONNXTensorElementDataType type;
    Shape shape;
    std::size_t hash;

    static Fingerprint of(Ort::ConstValue value);
    bool operator==(const Fingerprint&) const = default;
  };
  struct Loaded {
    std::string name;
    /// Among the node's inputs.
    std::size_t position;
    Fingerprint fingerprint;
  };

  void load(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& constants);
  Session session_for(Ort::KernelContext context, const std::vector<Tensor>& inputs);
  void compute(Ort::KernelContext context);

  Settings settings_;
  OnnxWriter writer_;
  /// Which of the node's inputs each of the session's is.
  std::vector<std::size_t> positions_;
  /// Empty if the host was told to release its own.
  std::vector<Loaded> constants_;

  std::mutex mutex_;
  std::unique_ptr<const Session> session_;
  bool constants_checked_ = false;
};

}  // namespace blocq::ort
