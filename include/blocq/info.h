#pragma once

#include <string>

#include "blocq/options.h"

namespace blocq {

struct SystemInfo {
  std::string version;
  std::string onednn_version;
  std::string cpu;
  /// The best instruction set within the cap that the CPU has, the system grants and the process's earlier
  /// sessions left open. Without a cap, ONEDNN_MAX_CPU_ISA counts as one.
  std::string isa;
  /// Whether that set multiplies 8-bit integers without saturating (VNNI, AMX, Arm's dot product).
  bool fast_int8 = false;
  int default_threads = 0;
};

/// Does not fix the process's instruction set: a later session may still choose its own cap.
BLOCQ_API SystemInfo system_info(Isa cap = Isa::Native);
BLOCQ_API std::string_view version();

}  // namespace blocq
