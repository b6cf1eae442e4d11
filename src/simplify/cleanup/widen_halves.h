#pragma once

#include "ir/graph.h"

namespace blocq {

/// Moves the float16 and bfloat16 contractions of a graph to float32, for which there are patterns and
/// kernels, and with them the arithmetic that follows. Values are rounded to their own type only where they
/// reach a graph output, a Cast, or an operator that does not give floats of its input's type. Constants get
/// a Cast, for a later pass to fold.
void widen_halves(Graph& graph);

}  // namespace blocq
