#pragma once

#include <array>
#include <cstdint>

#include "ir/op.h"

// Rotary embeddings turn pairs of a head's features by angles that follow from the token's position.
namespace blocq {

/// How one head is turned.
struct Rotation {
  enum class Pairs : std::uint8_t {
    /// Feature i goes with i + `count`, and has angle i. Any features after the pairs stay.
    Halves,
    /// Feature 2i goes with 2i + 1, and has angle i. Any features after the pairs stay.
    Neighbours,
    /// As exporters spell it: x * cos + concat(-x[count:], x[:count]) * sin, with an angle for each feature.
    Spelled,
  };
  Pairs pairs = Pairs::Halves;
  std::int64_t count = 0;
  std::int64_t features = 0;

  /// `to` overlaps nothing.
  void apply(const float* from, const float* cosines, const float* sines, float* to) const;
};

/// The sizes and strides of one call.
struct RotaryLayout {
  /// For the three axes before the features, in the result's order. Strides count elements.
  using Axes = std::array<std::int64_t, 3>;

  Rotation rotation;
  Axes sizes{};
  Axes data{};
  /// Strides into the tables. With positions, they are strides into those instead, and a position selects a
  /// row of the tables.
  Axes cosines{};
  Axes sines{};
  /// The size of the tables, used if there are positions.
  std::int64_t rows = 0;
  std::int64_t row_length = 0;
  /// Added to the position for each step along an axis.
  Axes position_steps{};

  /// `positions` may be undefined.
  void rotate(const float* from, const float* cosine_table, const float* sine_table, const Tensor& positions,
              float* to) const;
};

/// RotaryEmbedding of ONNX or of ONNX Runtime, or FusedRotary.
class Rotary : public Op {
 public:
  /// Indices of the node's inputs. The data is input 0.
  struct Places {
    std::size_t cosines = 1;
    std::size_t sines = 2;
    std::size_t positions = 3;
  };
  virtual Places places() const { return {}; }
  /// Checks the shapes. Empty if an input must first be broadcast along its last axis.
  virtual std::optional<RotaryLayout> layout(Inputs inputs) const = 0;

  void run(Inputs inputs, Outputs outputs) const override;
  Traits traits() const override;

 protected:
  using Op::Op;
};

/// The form that exporters write as separate nodes (Pairs::Spelled), in float32. The data has 4 axes, and the
/// tables at most 4; all three broadcast.
class FusedRotary final : public Rotary {
 public:
  struct Params {
    /// Rotation::count, or -1 for half of the features.
    std::int64_t count = -1;
    /// Whether axes 1 and 2 of the data are swapped first.
    bool swaps = false;
  };
  explicit FusedRotary(Params params);

  std::optional<RotaryLayout> layout(Inputs inputs) const override;
  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  Params params_;
};

}  // namespace blocq
