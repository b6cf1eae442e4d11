#include "runtime/plan/run/profiler.h"

namespace blocq {

void Profiler::time(StepProfile step, bool repeats, FunctionRef<void()> action) {
  const auto now = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  };
  const double before = seconds_;
  step.start_seconds = now();
  action();
  step.seconds = now() - step.start_seconds - (seconds_ - before);
  seconds_ += step.seconds;
  const std::size_t index =
      repeats ? repeated_.try_emplace({step.layer, step.kernel}, steps_.size()).first->second : steps_.size();
  if (index == steps_.size()) {
    steps_.push_back(std::move(step));
  } else {
    steps_[index].seconds += step.seconds;
    steps_[index].macs += step.macs;
  }
}

}  // namespace blocq
