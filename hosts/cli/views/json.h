#pragma once

#include <string>

#include "blocq/info.h"
#include "support/measure.h"
#include "views/comparison.h"

namespace blocq::cli {

std::string info_json(const SystemInfo& info);
std::string benchmark_json(const Benchmark& benchmark);
std::string comparison_json(const Comparison& comparison);
/// In the trace event format that Perfetto and chrome://tracing open.
std::string chrome_trace(const Profile& profile);

}  // namespace blocq::cli
