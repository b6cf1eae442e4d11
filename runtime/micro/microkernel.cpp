#include "runtime/micro/microkernel.h"

#include <array>

namespace blocq::own {

std::span<const Microkernel* const> vector_microkernels() {
#ifdef __x86_64__
  extern const Microkernel kAvx512VnniKernel, kAvxVnniKernel, kAvx2Kernel;
  static constexpr std::array kAll = {&kAvx512VnniKernel, &kAvxVnniKernel, &kAvx2Kernel};
  return kAll;
#else
  return {};
#endif
}

}  // namespace blocq::own
