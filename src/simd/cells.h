#pragma once

#include <cstdint>

// One step of one sequence in a recurrent layer with the usual activations, sigmoid and tanh.
namespace blocq::simd {

struct CellRows {
  /// The hidden size: the number of units in one gate.
  std::int64_t size = 0;
  /// The input's share of each gate and the hidden state's, gate after gate in ONNX's order.
  const float* projected = nullptr;
  float* sums = nullptr;
  /// Bounds what a gate's activation gets. It may be infinite.
  float clip = 0;
  float* hidden = nullptr;
};

/// Updates `cell` and the hidden state. `peepholes` may be null.
void advance_lstm(const CellRows& rows, const float* peepholes, float* cell);

/// Turns the sums of the update and reset gates into those gates.
void open_gru_gates(const CellRows& rows);
/// Updates the hidden state, after open_gru_gates(). If the reset gate is to scale the candidate's sums,
/// `reset_bias` is added to them first; otherwise it is null.
void advance_gru(const CellRows& rows, const float* reset_bias);

}  // namespace blocq::simd
