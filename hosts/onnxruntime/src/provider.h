#pragma once

#include <set>
#include <span>
#include <string>

#include "host.h"
#include "options.h"

namespace blocq::ort {

/// The execution provider of one of the host's sessions.
class Provider final : public OrtEp {
 public:
  Provider(Settings settings, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, std::span<OrtNodeComputeInfo*> results) const;
  void log(OrtLoggingLevel level, const std::string& message) const;

  Settings settings_;
  const OrtLogger* logger_;
  /// The inputs of the graph that was claimed last, if it is the whole model. The host compiles a graph's
  /// groups before it offers the next.
  std::set<std::string> model_inputs_;
};

}  // namespace blocq::ort
