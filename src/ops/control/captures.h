#pragma once

#include <string_view>

namespace blocq {

/// An integer attribute of If, Loop and Scan: how many inputs, at the end of the node's and of each
/// subgraph's, are values that the subgraphs use of the graphs around them.
inline constexpr std::string_view kCapturesAttribute = "captured_inputs";

}  // namespace blocq
