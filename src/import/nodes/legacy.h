#pragma once

#include "import/emitter.h"

namespace blocq {

/// Rewrites a node from before opset 7, which brought NumPy's broadcasting and dropped the test-mode flags,
/// or one of the norms that ONNX Runtime put in ONNX's domain.
void upgrade_legacy_node(Emitter& emit, OpSpec& spec, ValueIds& inputs);

}  // namespace blocq
