#pragma once

#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "blocq/explanation.h"

namespace blocq {

/// Times the steps of one call.
class Profiler {
 public:
  explicit Profiler(std::vector<StepProfile>& steps) : steps_(steps) {}

  /// Fills in the times of `step`, less those of the steps that `action` times itself. A step that `repeats`
  /// is added to the earlier one of its layer and kernel.
  void time(StepProfile step, bool repeats, FunctionRef<void()> action);

 private:
  std::vector<StepProfile>& steps_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  /// The sum of all steps so far.
  double seconds_ = 0;
  std::map<std::pair<int, std::string>, std::size_t> repeated_;
};

}  // namespace blocq
