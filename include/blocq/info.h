#pragma once

#include <string>

#include "blocq/options.h"

namespace blocq {

struct SystemInfo {
  std::string version;
  std::string onednn_version;
  std::string cpu;
  /// The best instruction set that the CPU has within the cap.
  std::string isa;
  /// Whether that set multiplies 8-bit integers without saturating (VNNI, AMX, Arm's dot product).
  bool fast_int8 = false;
  int default_threads = 0;
};

/// Does not fix the process's instruction set: a later session may still choose its own cap.
BLOCQ_API SystemInfo system_info(Isa cap = Isa::Native);
BLOCQ_API std::string_view version();

}  // namespace blocq
