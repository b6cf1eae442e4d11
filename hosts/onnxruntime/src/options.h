#pragma once

#include "blocq/options.h"
#include "host.h"

namespace blocq::ort {

/// Reads the provider's entries of the session's configuration. An unknown key or a bad value is an error.
Options read_options(const OrtSessionOptions* session_options);

}  // namespace blocq::ort
