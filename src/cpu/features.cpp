#include "cpu/features.h"

namespace blocq {
namespace {

CpuFeatures detected() {
  CpuFeatures features = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.1")) features |= kSse41;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c") ||
      !__builtin_cpu_supports("bmi2")) {
    return features;
  }
  features |= kAvx2;
  if (__builtin_cpu_supports("avxvnni")) features |= kAvxVnni;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512dq")) {
    return features;
  }
  features |= kAvx512;
  if (__builtin_cpu_supports("avx512vnni")) features |= kAvx512Vnni;
  // oneDNN's AMX kernels need all of these, and a hypervisor may hide any.
  if (__builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
      __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512fp16")) {
    features |= kAmx;
  }
#endif
  return features;
}

}  // namespace

CpuFeatures features_of(Isa isa) {
  switch (isa) {
    case Isa::Sse41:
      return kSse41;
    case Isa::Avx2:
      return kSse41 | kAvx2;
    case Isa::Avx2Vnni:
      return kSse41 | kAvx2 | kAvxVnni;
    // AVX-VNNI came after AVX-512 VNNI, so these two do not include it.
    case Isa::Avx512Core:
      return kSse41 | kAvx2 | kAvx512;
    case Isa::Avx512CoreVnni:
      return kSse41 | kAvx2 | kAvx512 | kAvx512Vnni;
    default:
      return kSse41 | kAvx2 | kAvxVnni | kAvx512 | kAvx512Vnni | kAmx;
  }
}

CpuFeatures cpu_features(Isa cap) { return detected() & features_of(cap); }

}  // namespace blocq
