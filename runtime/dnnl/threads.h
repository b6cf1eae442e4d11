#pragma once

#include <dnnl.hpp>

// Which threads oneDNN works on. Its threadpool build takes Blocq's. Its OpenMP build is kept to the calling
// thread, because it leaves outputs unwritten when OpenMP gives it a smaller team than it planned for.
namespace blocq::onednn {

/// Held while a primitive is described, made or run: oneDNN cuts the work for the threads that it has then.
/// The host's own setting comes back afterwards.
class Concurrency {
 public:
  explicit Concurrency(int threads);
  Concurrency(const Concurrency&) = delete;
  Concurrency& operator=(const Concurrency&) = delete;
  ~Concurrency();

 private:
  int previous_;
};

dnnl::stream make_stream();

}  // namespace blocq::onednn
