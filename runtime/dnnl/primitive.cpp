#include "runtime/dnnl/primitive.h"

#include <future>
#include <mutex>
#include <new>
#include <string_view>

#include "base/parallel.h"
#include "base/text.h"
#include "runtime/dnnl/threads.h"

namespace blocq::onednn {
namespace {

bool name_has(const dnnl::primitive_desc& description, std::string_view word) {
  return std::string_view(description.impl_info_str()).find(word) != std::string_view::npos;
}

dnnl::primitive create_on_this_thread(const dnnl::primitive_desc_base& description) {
  try {
    return {description.get()};
  } catch (const std::bad_alloc&) {
    // oneDNN's cache is left with an entry that never gets its primitive and that points into the
    // description, so it is emptied while that still lives.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const int capacity = dnnl::get_primitive_cache_capacity();
    dnnl::set_primitive_cache_capacity(0);
    dnnl::set_primitive_cache_capacity(capacity);
    throw;
  }
}

dnnl::primitive create_on_new_thread(const dnnl::primitive_desc_base& description) {
  const auto create = [&description, threads = thread_count()] {
    const Concurrency concurrency(threads);
    return create_on_this_thread(description);
  };
  try {
    return std::async(std::launch::async, create).get();
  } catch (const std::system_error&) {
    fail("out of memory: oneDNN could not generate a kernel, and no thread could start to try again");
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
    fail("oneDNN could not generate a kernel: out of memory, or the system forbids generated code");
  }
}

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed: a host may drop its sessions after static destructors have run.
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::memory::data_type data_type(DType type) {
  switch (type) {
    case DType::Float32:
      return dnnl::memory::data_type::f32;
    case DType::BFloat16:
      return dnnl::memory::data_type::bf16;
    case DType::Int32:
      return dnnl::memory::data_type::s32;
    case DType::Int8:
      return dnnl::memory::data_type::s8;
    case DType::UInt8:
      return dnnl::memory::data_type::u8;
    default:
      fail("oneDNN has no kernels for ", type);
  }
}

Descriptor vector_of(DType type, std::int64_t size) {
  return {{size}, data_type(type), dnnl::memory::format_tag::a};
}

dnnl::primitive_attr base_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

// oneDNN tells the kind of a kernel in no other way than by its name.
bool is_reference(const dnnl::primitive_desc& description) {
  return !description || name_has(description, "ref");
}

bool is_direct(const dnnl::primitive_desc& description) {
  return !is_reference(description) && (!name_has(description, "gemm") || name_has(description, "brgemm"));
}

dnnl::primitive create_primitive(const dnnl::primitive_desc_base& description) {
  try {
    return create_on_this_thread(description);
  } catch (const dnnl::error&) {
    // Once oneDNN's assembler has failed on a thread, it fails there for good: nothing clears its error.
    return create_on_new_thread(description);
  }
}

void check_run(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  dnnl::error::wrap_c_api(status, "oneDNN could not run a kernel");
}

Primitive::Primitive(const dnnl::primitive_desc& description, ArgumentList extra)
    : primitive_(create_primitive(description)),
      arguments_(std::move(extra)),
      name_(description.impl_info_str()),
      scratch_bytes_(description.scratchpad_desc().get_size()) {
  for (const int argument :
       {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD}) {
    const Descriptor descriptor = description.query_md(dnnl::query::exec_arg_md, argument);
    if (!descriptor.is_zero()) arguments_.emplace_back(argument, descriptor);
  }
}

Call::Call(const Primitive& primitive) : primitive_(primitive.primitive_), stream_(make_stream()) {
  for (const auto& [argument, descriptor] : primitive.arguments_) {
    arguments_.push_back({argument, memories_.emplace_back(descriptor, engine(), nullptr).get()});
  }
}

void Call::set(int argument, const void* data) {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].arg == argument) memories_[i].set_data_handle(const_cast<void*>(data));
  }
}

void Call::run(const void* source, const void* weight, void* destination, void* scratch) {
  set(DNNL_ARG_SRC, source);
  set(DNNL_ARG_WEIGHTS, weight);
  set(DNNL_ARG_DST, destination);
  set(DNNL_ARG_SCRATCHPAD, scratch);
  const Concurrency concurrency(thread_count());
  // The C function takes the arguments as they are, where the C++ one would build a list each time.
  check_run(dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                                   arguments_.data()));
  stream_.wait();
}

}  // namespace blocq::onednn
