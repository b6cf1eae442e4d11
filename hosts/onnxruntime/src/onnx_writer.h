#pragma once

#include <set>
#include <string>
#include <vector>

#include "host.h"
#include "message.h"

namespace blocq::ort {

using Values = std::vector<Ort::ConstValueInfo>;

/// Its inputs, and what its subgraphs use from outside. Those that were left out are null.
Values all_inputs(Ort::ConstNode node);

/// Whether Blocq could be handed this node: it has no subgraph, and its values are tensors that both engines
/// hold alike.
bool can_hand_over(Ort::ConstNode node);

/// The graph's nodes, in the order of GetNodes(), and its constants as an ONNX model. Only the inputs that
/// `shaped` names keep their sizes: what a model declares of its inner values is often stale.
Message to_onnx(Ort::ConstGraph graph, const Values& inputs, const Values& outputs,
                const std::set<std::string>& shaped);

/// A model that returns its one input.
Message empty_model();

}  // namespace blocq::ort
