#include "blocq/info.h"

#include "base/parallel.h"
#include "runtime/dnnl/module.h"
#include "runtime/session/cpu.h"

namespace blocq {

std::string_view version() { return BLOCQ_VERSION; }

SystemInfo system_info(Isa cap) {
  const Target target = foresee_target(cap);
  return {.version = std::string(version()),
          .onednn_version = onednn::version(),
          .cpu = cpu_name(),
          .isa = std::string(isa_name(target)),
          .fast_int8 = has_fast_int8(target),
          .default_threads = default_thread_count()};
}

}  // namespace blocq
