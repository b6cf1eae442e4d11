#pragma once

#include "blocq/session.h"
#include "runtime/session/model.h"

namespace blocq {

/// Plans for the given shapes, assuming those that are left out, and reports what was bound.
Explanation explain(const Model& model, const InputShapes& shapes);

}  // namespace blocq
