#include "base/worker.h"

#include <cfenv>
#include <memory>
#include <thread>

namespace blocq {

Worker* Worker::start() noexcept {
  try {
    std::unique_ptr<Worker> worker(new Worker);
    std::thread thread(&Worker::serve, worker.get());
    worker->thread_ = thread.native_handle();
    pthread_setname_np(worker->thread_, "blocq worker");
    thread.detach();
    return worker.release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

void Worker::serve() {
  std::fesetenv(FE_DFL_ENV);
  while (true) {
    // A worker that shares its core gives way between tasks. Otherwise it would lose the core in the middle
    // of one, and hold up the call for the rest of the other thread's time slice.
    for_offer_.wait_until(Waiter::Spin::YieldingTheCore, [&] { return state_ == State::Offered; });
    State offered = State::Offered;
    if (!state_.compare_exchange_strong(offered, State::Working)) continue;
    (*task_)(argument_);
    state_ = State::Idle;
    for_end_.wake();
  }
}

void Worker::offer(const Task& task, int argument) {
  task_ = &task;
  argument_ = argument;
  state_ = State::Offered;
  for_offer_.wake();
}

bool Worker::withdraw() {
  State offered = State::Offered;
  return state_ == offered && state_.compare_exchange_strong(offered, State::Idle);
}

void Worker::wait() {
  for_end_.wait_until(Waiter::Spin::KeepingTheCore, [&] { return state_ == State::Idle; });
}

void Worker::keep_to(const cpu_set_t& cpus) {
  if (CPU_EQUAL(&cpus, &cpus_)) return;
  pthread_setaffinity_np(thread_, sizeof cpus, &cpus);
  cpus_ = cpus;
}

}  // namespace blocq
