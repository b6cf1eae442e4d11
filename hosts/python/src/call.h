#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "blocq/session.h"
#include "gil.h"

// The arguments of run(), as the library takes them.
namespace blocq::python {

struct RunOptions {
  std::atomic<bool> terminate = false;
};

/// Feeds, and the arrays that they view.
class HeldFeeds {
 public:
  HeldFeeds(const Session& session, nanobind::handle mapping);

  const Feeds& feeds() const { return feeds_; }

 private:
  void add(const Session& session, const std::string& name, nanobind::handle value);

  std::vector<nanobind::object> arrays_;
  Feeds feeds_;
};

class Call {
 public:
  Call(const Session& session, nanobind::handle output_names, nanobind::handle input_feed,
       nanobind::handle run_options, nanobind::handle out);

  /// `run_model` takes the parameters of Session::run().
  template <class Run>
  nanobind::list run(const Run& run_model) {
    return to_arrays(without_gil([&] {
      if (!options_) return run_model(feeds_.feeds(), names_, buffers_);
      if (options_->terminate) throw Cancelled();
      const CancelScope scope([this] { return options_->terminate.load(); });
      return run_model(feeds_.feeds(), names_, buffers_);
    }));
  }

 private:
  void add_buffer(const std::string& name, nanobind::handle value);
  nanobind::list to_arrays(std::vector<Tensor> outputs);

  const RunOptions* options_;
  std::vector<std::string> names_;
  HeldFeeds feeds_;
  OutputBuffers buffers_;
  /// The NumPy array behind each buffer.
  std::map<std::string, nanobind::object> buffer_arrays_;
};

}  // namespace blocq::python
