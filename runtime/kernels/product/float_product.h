#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::own {

inline constexpr std::string_view kFloatProduct = "blocq:float_product";

/// A float FusedMatMul whose sums are added in one order on every CPU, which oneDNN's are not.
std::unique_ptr<Candidate> float_product_candidate();

}  // namespace blocq::own
