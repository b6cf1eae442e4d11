#pragma once

#include <string>
#include <vector>

#include "integration/problem.h"

namespace blocq::test {

/// Says how the outputs first break the numerical contract, or nothing if they hold it. Integer results must
/// be equal. A rounding may go either way only where float error reaches across a tie, and in a dyadic
/// problem there is no such error.
std::string contract_violation(const Problem& problem, const Sums& sums, const std::vector<Tensor>& outputs);

}  // namespace blocq::test
