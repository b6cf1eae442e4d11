#include "runtime/dnnl/threads.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_THREADPOOL
#include <dnnl_threadpool.hpp>
#elif DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
#include <omp.h>
#endif

#include "base/parallel.h"
#include "runtime/dnnl/primitive.h"

namespace blocq::onednn {

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_THREADPOOL
namespace {

int concurrency() {
  int threads = 1;
  dnnl_threadpool_interop_get_max_concurrency(&threads);
  return threads;
}

class BlocqsThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return concurrency(); }
  bool get_in_parallel() const override { return thread_count() == 1; }
  std::uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int parts, const std::function<void(int, int)>& body) override {
    parallel_parts(parts, [&](int part) { body(part, parts); });
  }
};

}  // namespace

Concurrency::Concurrency(int threads) : previous_(concurrency()) {
  dnnl_threadpool_interop_set_max_concurrency(threads);
}

Concurrency::~Concurrency() { dnnl_threadpool_interop_set_max_concurrency(previous_); }

dnnl::stream make_stream() {
  // Never destroyed, like the engine.
  static auto* const threads = new BlocqsThreads;
  return dnnl::threadpool_interop::make_stream(engine(), threads);
}

#else

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
Concurrency::Concurrency(int /*threads*/) : previous_(omp_get_max_threads()) { omp_set_num_threads(1); }
Concurrency::~Concurrency() { omp_set_num_threads(previous_); }
#else
Concurrency::Concurrency(int threads) : previous_(threads) {}
Concurrency::~Concurrency() = default;
#endif

dnnl::stream make_stream() { return dnnl::stream(engine()); }

#endif

}  // namespace blocq::onednn
