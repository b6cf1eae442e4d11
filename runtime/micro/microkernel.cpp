#include "runtime/micro/microkernel.h"

#include <array>

namespace blocq::own {

std::span<const Microkernel* const> vector_microkernels() {
#ifdef __x86_64__
  extern const Microkernel kAvx512VnniKernel, kAvxVnniKernel, kAvx512Kernel, kAvx2Kernel;
  static constexpr std::array kAll = {&kAvx512VnniKernel, &kAvxVnniKernel, &kAvx512Kernel, &kAvx2Kernel};
  return kAll;
#else
  return {};
#endif
}

const Microkernel& best_microkernel(CpuFeatures features) {
  for (const Microkernel* micro : vector_microkernels()) {
    if (has_all(features, micro->needs)) return *micro;
  }
  return kPortable;
}

}  // namespace blocq::own
