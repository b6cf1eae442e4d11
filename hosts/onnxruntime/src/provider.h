#pragma once

#include <set>
#include <span>
#include <string>

#include "blocq/options.h"
#include "host.h"

namespace blocq::ort {

/// The execution provider of one of the host's sessions.
class Provider final : public OrtEp {
 public:
  Provider(Options options, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, std::span<OrtNodeComputeInfo*> results) const;
  void log(OrtLoggingLevel level, const std::string& message) const;

  Options options_;
  const OrtLogger* logger_;
  /// The inputs of the whole model, whose declared sizes the host enforces.
  std::set<std::string> model_inputs_;
};

}  // namespace blocq::ort
