#include "base/waiter.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <thread>

namespace blocq {
namespace {

// Long enough to bridge a model's serial steps, and the gap between two calls in a row.
constexpr std::chrono::microseconds kLongestSpin{300};
constexpr int kChecksBetweenYields = 64;

bool spin_until(Waiter::Spin spin, FunctionRef<bool()> ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
  do {
    if (spin == Waiter::Spin::YieldingTheCore) std::this_thread::yield();
    for (int check = 0; check < kChecksBetweenYields; ++check) {
      if (ready()) return true;
      hwy::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

void Waiter::wait_until(Spin spin, FunctionRef<bool()> ready) {
  while (!spin_until(spin, ready)) {
    asleep_ = true;
    // Whoever clears the flag settles whether a wake-up is posted, so none is lost or left over.
    if (ready() && asleep_.exchange(false)) return;
    while (sem_wait(&wake_ups_) != 0) {
      // A signal handler ran.
    }
  }
}

void Waiter::wake() {
  if (asleep_ && asleep_.exchange(false)) sem_post(&wake_ups_);
}

}  // namespace blocq
