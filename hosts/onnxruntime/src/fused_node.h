#pragma once

#include <mutex>
#include <vector>

#include "blocq/session.h"
#include "host.h"
#include "part.h"

namespace blocq::ort {

/// One claimed group, as a Blocq session that the host calls like a kernel. Calls may overlap.
///
/// The group is loaded again if a run contradicts what the host said at load. That happens when the model
/// declares the wrong rank for an inner value, or when the user replaces a constant through AddInitializer,
/// which plugins cannot see before the first run.
class FusedNode final : public OrtNodeComputeInfo {
 public:
  /// `host_has_work` is read in each run, and so may still change while the session is created.
  FusedNode(LoadedPart part, Ort::ConstNode node, bool can_reload, const bool& host_has_work);

 private:
  Session session_for(Ort::KernelContext context, const std::vector<Tensor>& inputs);
  void compute(OrtKernelContext* context);

  /// Which of the node's inputs or outputs each of the part's is.
  std::vector<std::size_t> input_positions_;
  std::vector<std::size_t> constant_positions_;
  std::vector<std::size_t> output_positions_;
  bool can_reload_;
  const bool& host_has_work_;

  std::mutex mutex_;
  LoadedPart part_;
  bool constants_checked_ = false;
};

}  // namespace blocq::ort
