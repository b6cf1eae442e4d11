#pragma once

#include "blocq/options.h"
#include "host.h"

namespace blocq::ort {

struct Settings {
  Options options;
  /// Whether the host may free its copy of the constants that Blocq has taken.
  bool release_weights = false;
  /// Whether to take float layers for their own sake, and not only along with quantized ones.
  bool float_layers = false;

  /// Whether a require_* option is set. Blocq must then see every layer, in order to refuse those that
  /// violate it.
  bool checks_layers() const { return options.require_offload || options.require_quantized > 0; }
  bool wants_float_layers() const {
    return float_layers || options.precision == Precision::Fast || checks_layers();
  }
};

/// Reads the provider's entries of the session's configuration. An unknown key or a bad value is an error.
Settings read_settings(const OrtSessionOptions* session_options);

}  // namespace blocq::ort
