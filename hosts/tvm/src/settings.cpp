#include "settings.h"

#include <sched.h>
#include <tvm/ffi/function.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "blocq/info.h"
#include "blocq/text.h"

namespace blocq::tvm_host {
namespace {

namespace ffi = tvm::ffi;

/// TVM's thread count, capped at what the process may use. With more, Blocq's threads would compete with
/// TVM's for cores.
int host_threads() {
  const auto count = ffi::Function::GetGlobal("runtime.NumThreads");
  if (!count) return 0;
  // The call starts TVM's pool, which pins the calling thread to the machine's first cores regardless of its
  // affinity. So the affinity is restored.
  cpu_set_t affinity;
  const bool saved = sched_getaffinity(0, sizeof affinity, &affinity) == 0;
  const int threads = (*count)().cast<int>();
  if (saved) sched_setaffinity(0, sizeof affinity, &affinity);
  return std::min(threads, system_info().default_threads);
}

template <class T>
T value_of(const std::string& name, const ffi::Any& value, const char* expected) {
  if (const auto typed = value.as<T>()) return *typed;
  throw Error("option " + quote(name) + " must be " + expected + ", not " + value.GetTypeKey());
}

void set_option(Options& options, const std::string& name, const ffi::Any& value) {
  const auto text = [&] { return std::string(value_of<ffi::String>(name, value, "a string")); };
  if (name == "threads") {
    // Session refuses counts out of range, as long as they don't wrap around first.
    options.threads = static_cast<int>(
        std::clamp<std::int64_t>(value_of<std::int64_t>(name, value, "an integer"),
                                 std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
  } else if (name == "isa") {
    options.isa = parse_isa(text());
  } else if (name == "int8_kernels") {
    options.int8_kernels = parse_int8_kernels(text());
  } else if (name == "precision") {
    options.precision = parse_precision(text());
  } else if (name == "dense_layout") {
    options.dense_layout = text();
  } else if (name == "offload") {
    options.offload = value_of<bool>(name, value, "True or False");
  } else if (name == "require_offload") {
    options.require_offload = value_of<bool>(name, value, "True or False");
  } else if (name == "require_quantized") {
    const auto whole = value.as<std::int64_t>();
    options.require_quantized =
        whole ? static_cast<double>(*whole) : value_of<double>(name, value, "a number");
  } else if (name == "memory_limit") {
    const auto bytes = value_of<std::int64_t>(name, value, "an integer");
    if (bytes < 0) throw Error("option " + quote(name) + " must not be negative");
    options.memory_limit = static_cast<std::uint64_t>(bytes);
  } else if (name == "seed") {
    const auto seed = value_of<std::int64_t>(name, value, "an integer");
    if (!std::in_range<std::uint32_t>(seed))
      throw Error("option " + quote(name) + " must be from 0 to 4294967295");
    options.seed = static_cast<std::uint32_t>(seed);
  } else {
    throw Error("unknown option " + quote(name) +
                "; the options are threads, isa, int8_kernels, dense_layout, offload, require_offload, "
                "require_quantized, memory_limit, precision and seed");
  }
}

}  // namespace

Options options_from(const Settings& settings) {
  Options options;
  for (const auto& [name, value] : settings) set_option(options, name.cast<std::string>(), value);
  if (options.threads == 0) options.threads = host_threads();
  return options;
}

}  // namespace blocq::tvm_host
