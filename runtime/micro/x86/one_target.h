#pragma once

// A file that defines BLOCQ_VECTOR_TARGET as one of Highway's targets, and then includes this first, is
// compiled for that target alone. Only the code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE uses its
// instructions. Compiler flags would also apply to the standard library's inline functions, and the linker
// might give those copies to code that runs on older CPUs.
#undef HWY_DISABLED_TARGETS
#define HWY_BASELINE_TARGETS BLOCQ_VECTOR_TARGET
#define HWY_COMPILE_ONLY_STATIC

#include "runtime/micro/microkernel.h"
#include "runtime/micro/vector-inl.h"
