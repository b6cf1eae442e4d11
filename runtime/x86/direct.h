#pragma once

#include <memory>

#include "runtime/x86/arithmetic.h"
#include "runtime/x86/layer.h"

namespace blocq::x86 {

/// Any conv that is not transposed, and any dense, as a matrix product whose rows are the windows.
std::unique_ptr<Step> make_direct_step(const Layer& layer, Arithmetic arithmetic);

}  // namespace blocq::x86
