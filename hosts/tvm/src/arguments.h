#pragma once

#include <tvm/ffi/function.h>

#include "blocq/session.h"

namespace blocq::tvm_host {

/// Runs a session on the arguments that TVM calls a region with: the input tensors, any symbolic sizes, and
/// then the output tensors. Nothing is copied.
void run_region(const Session& session, tvm::ffi::PackedArgs arguments);

}  // namespace blocq::tvm_host
