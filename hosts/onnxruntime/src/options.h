#pragma once

#include "blocq/options.h"
#include "host.h"

namespace blocq::ort {

struct Settings {
  Options options;
  /// Whether the host may free its copy of the constants that Blocq has taken.
  bool release_weights = false;
};

/// Reads the provider's entries of the session's configuration. An unknown key or a bad value is an error.
Settings read_settings(const OrtSessionOptions* session_options);

}  // namespace blocq::ort
