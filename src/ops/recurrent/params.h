#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/recurrent/gate_function.h"

namespace blocq {

enum class Cell : std::uint8_t { Rnn, Gru, Lstm };

/// The attributes of RNN, GRU and LSTM. Gates are in ONNX's order: z, r, h for GRU and i, o, f, c for LSTM.
struct RecurrentParams {
  enum class Direction : std::uint8_t { Forward, Reverse, Bidirectional };

  Cell cell = Cell::Rnn;
  Direction direction = Direction::Forward;
  bool batch_first = false;
  std::optional<float> clip;
  bool linear_before_reset = false;
  bool input_forget = false;
  std::vector<GateFunction> functions;

  static RecurrentParams read(OpReader& reader, Cell cell);

  std::int64_t directions() const { return direction == Direction::Bidirectional ? 2 : 1; }
  std::int64_t gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
};

/// The inputs that ONNX's layers and Recurrence have in the same places.
enum RecurrentInput : std::uint8_t {
  /// X, or its projection.
  kSequence = 0,
  kLengths = 4,
  kInitialHidden,
  kInitialCell,
  kPeepholes
};

struct RecurrentSizes {
  std::int64_t steps;
  std::int64_t batch;
  /// The hidden size: the number of units in one gate.
  std::int64_t size;
  /// The number of units in all gates together.
  std::int64_t width;

  /// `sequence` has rank 3.
  RecurrentSizes(const RecurrentParams& params, const Shape& sequence, std::int64_t size);
};

/// Accepts an input that was left out.
void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name);

/// Checks the inputs from kLengths to kPeepholes, and gives the shapes of Y and the final states.
std::vector<Shape> recurrent_shapes(const RecurrentParams& params, const RecurrentSizes& sizes, Inputs inputs,
                                    std::size_t output_count);

}  // namespace blocq
