#pragma once

#include <string>

#include "views/report.h"

namespace blocq::cli {

/// The layers as a Graphviz graph, with a cluster for each region.
std::string explanation_dot(const Report& report);

}  // namespace blocq::cli
