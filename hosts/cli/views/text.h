#pragma once

#include <string>

#include "support/measure.h"
#include "views/report.h"

namespace blocq::cli {

/// A summary, then what is on the fallback and why. Each node and weight follows if `all`, or if they are
/// few.
std::string explanation_text(const Report& report, bool all);
std::string benchmark_text(const Benchmark& benchmark);

}  // namespace blocq::cli
