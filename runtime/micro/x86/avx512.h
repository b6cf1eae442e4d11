#pragma once

#include "runtime/micro/microkernel.h"

namespace blocq::own::avx512 {

/// Microkernel::multiply for Arithmetic::BoundedPairs. Its many tiles are compiled apart from the others.
void multiply_bounded(const GemmBlock& block);

}  // namespace blocq::own::avx512
