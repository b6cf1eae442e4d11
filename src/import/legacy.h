#pragma once

#include "import/emitter.h"

namespace blocq {

/// Rewrites a node from before opset 7, which brought NumPy's broadcasting and dropped the test-mode flags.
void upgrade_legacy_node(Emitter& emit, OpSpec& spec, ValueIds& inputs);

}  // namespace blocq
