#pragma once

#include <cstdint>

#include "blocq/options.h"

namespace blocq {

/// A set of CpuFeature bits.
using CpuFeatures = std::uint32_t;

/// Each stands for the extensions that come together on every CPU that Blocq has kernels for.
enum CpuFeature : CpuFeatures {
  kSse41 = 1 << 0,
  /// With FMA, F16C and BMI2.
  kAvx2 = 1 << 1,
  kAvxVnni = 1 << 2,
  /// F, BW, VL and DQ.
  kAvx512 = 1 << 3,
  kAvx512Vnni = 1 << 4,
  /// AMX-INT8, with the bfloat16 and float16 extensions that oneDNN's AMX kernels need. The operating system
  /// may still deny AMX to a process.
  kAmx = 1 << 5,
};

constexpr bool has_all(CpuFeatures features, CpuFeatures wanted) { return (features & wanted) == wanted; }

/// What an instruction set consists of. Isa::Native has them all.
CpuFeatures features_of(Isa isa);
/// The features that this CPU has and `cap` allows. None on processors other than x86.
CpuFeatures cpu_features(Isa cap);

}  // namespace blocq
