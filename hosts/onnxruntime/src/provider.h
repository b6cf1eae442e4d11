#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "host.h"
#include "offer.h"
#include "options.h"

namespace blocq::ort {

/// The execution provider of one of the host's sessions.
class Provider final : public OrtEp {
 public:
  Provider(Settings settings, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph offered, OrtEpGraphSupportInfo* support);
  void take(const HostGraph& graph, const Group& group, OrtEpGraphSupportInfo* support) const;
  void report(const HostGraph& graph, const Answer& answer);
  /// Warns once, if Blocq has taken nothing.
  void warn_if_idle();
  void compile(const OrtNode** nodes, std::span<OrtNodeComputeInfo*> results);
  void log(OrtLoggingLevel level, const std::string& message) const;

  Settings settings_;
  const OrtLogger* logger_;
  /// The loaded groups of the graph that was claimed last. The host compiles them before it offers the next
  /// graph.
  std::vector<LoadedPart> parts_;
  /// Why the model does not meet what the options require.
  std::string violation_;
  /// Whether the host still runs any node other than control flow.
  bool host_has_work_ = false;
  /// Whether Blocq has taken something, or has said why not.
  std::atomic<bool> accounted_for_ = false;
  std::string why_idle_;
};

}  // namespace blocq::ort
