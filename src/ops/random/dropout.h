#pragma once

#include "ir/op.h"

namespace blocq {

/// What a Dropout becomes if it may be in training mode. It has the same inputs, outputs and attributes.
/// ONNX's own name is kept for the operator that only passes its input on.
OpSpec training_dropout_spec(const OpSpec& dropout);
bool is_training_dropout(const Op& op);

}  // namespace blocq
