#pragma once

#include "rewrite/driver.h"

namespace blocq {

/// Turns a recurrent layer with constant weights into a dense layer over all its steps, and a Recurrence.
Outcome split_recurrent_layer(const GraphView& graph, const Node& node);

}  // namespace blocq
