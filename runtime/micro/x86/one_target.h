#pragma once

// A file that defines BLOCQ_VECTOR_TARGET as one of Highway's targets, and then includes this first, is
// compiled for that target alone. Only the code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE uses its
// instructions: with compiler flags, the library's inline functions would too, and other files might get
// those.
#undef HWY_DISABLED_TARGETS
#define HWY_BASELINE_TARGETS BLOCQ_VECTOR_TARGET
#define HWY_COMPILE_ONLY_STATIC

#include "runtime/micro/microkernel.h"
#include "runtime/micro/vector-inl.h"
