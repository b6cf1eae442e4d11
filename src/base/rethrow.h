#pragma once

#include <string_view>

namespace blocq {

/// In a handler: throws the exception again as an Error with `context` and a colon in front. OverMemoryLimit
/// keeps its type, and Cancelled passes as it is.
[[noreturn]] void rethrow_in(std::string_view context);

}  // namespace blocq
