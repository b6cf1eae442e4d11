#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/recurrent/gate_function.h"

namespace blocq {

enum class Cell : std::uint8_t { Rnn, Gru, Lstm };

enum RecurrentInput : std::uint8_t {
  kSequence,
  kInputWeights,
  kHiddenWeights,
  kGateBiases,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes
};

struct RecurrentParams {
  enum class Direction : std::uint8_t { Forward, Reverse, Bidirectional };

  Cell cell = Cell::Rnn;
  Direction direction = Direction::Forward;
  bool batch_first = false;
  std::optional<float> clip;
  bool linear_before_reset = false;
  bool input_forget = false;
  std::vector<GateFunction> functions;

  std::int64_t directions() const { return direction == Direction::Bidirectional ? 2 : 1; }
  std::int64_t gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
};

/// Runs the layer over its sequences. The tensors are all float32 or all float64, and their shapes are
/// checked.
void sweep(const RecurrentParams& params, Inputs inputs, Outputs outputs);

}  // namespace blocq
