#pragma once

#include <string>
#include <string_view>

#include "blocq/error.h"

// Names come from the model's file, so they may hold any bytes.
namespace blocq {

/// `text` with control characters and invalid UTF-8 written as \xNN, so that it is safe on a terminal.
BLOCQ_API std::string printable(std::string_view text);
/// A name from a model as it appears in a message: printable, in quotes, and shortened if very long.
BLOCQ_API std::string quote(std::string_view name);

}  // namespace blocq
