#pragma once

#include "import/compositions/call.h"

// What several families of compositions emit.
namespace blocq {

/// The float product of two quantized matrices. `operands` are MatMulInteger's inputs.
ValueId scaled_matmul(CompositionCall& call, ValueIds operands, ValueId data_scale, ValueId weight_scale);

}  // namespace blocq
