#pragma once

#include <tvm/ffi/extra/json.h>

#include "blocq/options.h"

namespace blocq::tvm_host {

/// Blocq's options by name, as the user gave them to RunCodegen. An exported library keeps them.
using Settings = tvm::ffi::json::Object;

/// Throws on an unknown name or a value of the wrong type. Without `threads`, it takes TVM's count in this
/// process.
Options options_from(const Settings& settings);

}  // namespace blocq::tvm_host
