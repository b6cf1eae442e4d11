#pragma once

#include <set>
#include <string>
#include <vector>

#include "blocq/session.h"
#include "host.h"

namespace blocq::ort {

/// One claimed group, as a Blocq session that the host calls like a kernel. Calls may overlap.
class FusedNode final : public OrtNodeComputeInfo {
 public:
  /// `shaped` is as for to_onnx().
  FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const std::set<std::string>& shaped,
            const Options& options);

 private:
  void compute(Ort::KernelContext context) const;

  /// Which of the node's inputs each of the session's is.
  std::vector<std::size_t> positions_;
  Session session_;
};

}  // namespace blocq::ort
