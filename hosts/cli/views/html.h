#pragma once

#include <string>

#include "views/report.h"

namespace blocq::cli {

/// One page that loads nothing and runs no script.
std::string explanation_html(const Report& report);

}  // namespace blocq::cli
