#pragma once

#include "import/compositions/call.h"

// What several families of compositions emit.
namespace blocq {

/// Between [batch, positions..., channels] and [batch, channels, positions...].
ValueId to_channels_first(Emitter& emit, ValueId value, std::size_t spatial_rank);
ValueId to_channels_last(Emitter& emit, ValueId value, std::size_t spatial_rank);

/// The float product of two quantized matrices. `operands` are MatMulInteger's inputs.
ValueId scaled_matmul(CompositionCall& call, ValueIds operands, ValueId data_scale, ValueId weight_scale);

}  // namespace blocq
