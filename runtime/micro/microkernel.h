#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/features.h"
#include "runtime/micro/blockwise_product.h"
#include "runtime/micro/depthwise_3x3_lines.h"
#include "runtime/micro/depthwise_lines.h"
#include "runtime/micro/gemm_block.h"

namespace blocq::own {

/// The innermost loops of Blocq's own int8 kernels on one instruction set, and what they cost. The drivers
/// (direct, Winograd, depthwise, blockwise) know no more of a CPU than this. "The loop nest" in
/// docs/architecture.md shows where the one ends and the other begins.
struct Microkernel {
  /// Cycles for one step of one row and one panel. 0 for an arithmetic that multiply() lacks.
  struct StepCycles {
    double quads = 0;
    double split_pairs = 0;
    double bounded_pairs = 0;
    double widened = 0;
  };
  /// When multiply() can requantize in its registers (GemmBlock::bytes): never, if the columns fill whole
  /// vectors, or always.
  enum class Finishes : std::uint8_t { None, WholeVectors, All };

  /// The end of its kernels' names.
  std::string_view name;
  CpuFeatures needs = 0;
  StepCycles step_cycles;
  /// Cycles for the epilogue of one row and one panel.
  double finish_cycles = 0;
  /// The 32-bit lanes of a vector: 8 or 16.
  std::int64_t lanes = 8;
  /// The width of a tile. Narrower ones are slower.
  std::int64_t tile_panels = 1;
  Finishes finishes = Finishes::None;

  void (*multiply)(Arithmetic arithmetic, const GemmBlock& block) = nullptr;
  /// The sum of each row's bytes less `centre`, of which the first `run_bytes` of each run count.
  void (*sum_rows)(const GemmBlock& block, std::int64_t run_bytes, std::uint8_t centre,
                   std::int32_t* sums) = nullptr;
  /// Bytes less their zero point, for Arithmetic::Widened.
  void (*widen)(const std::uint8_t* input, std::int64_t count, std::uint8_t zero_point,
                std::int16_t* output) = nullptr;
  /// Only for Arithmetic::BoundedPairs.
  CutTile cut_tile = nullptr;

  /// Winograd's transform of the data, for output tiles of 2 x 2 or 4 x 4. It reads one pixel for each of the
  /// (tile + 2)^2 points, row by row, and writes each point's channels in whole vectors. They fit int16: the
  /// rows of the transform add up to at most 10 in magnitude, and 10 x 10 x 255 is below 2^15.
  void (*transform_input)(int tile, const std::uint8_t* const* pixels, std::int64_t channels,
                          std::int16_t* points, std::int64_t point_stride) = nullptr;
  /// Turns the points' wrapped sums into the exact sums of the tile's pixels, which lie kBlockColumns apart
  /// within a line.
  void (*transform_output)(int tile, const std::int32_t* points, std::int64_t point_stride,
                           std::int64_t columns, std::int32_t* sums, std::int64_t line_stride) = nullptr;

  /// The two halves of a depthwise conv; see depthwise_lines.h. Histories are [vector of
  /// channels][pixel][lane], and the arithmetic is Quads or Widened.
  void (*record_histories)(Arithmetic arithmetic, const HistoryLine& line, std::int32_t* histories) = nullptr;
  void (*multiply_histories)(Arithmetic arithmetic, const DepthwiseLine& line, std::int32_t* sums,
                             std::int64_t sums_stride) = nullptr;
  /// Null if there is no special loop for 3 x 3 depthwise convs.
  const Depthwise3x3* depthwise_3x3 = nullptr;

  void (*multiply_blockwise)(const BlockwiseProduct& product) = nullptr;

  constexpr double cycles_of(Arithmetic arithmetic) const {
    return arithmetic == Arithmetic::Quads          ? step_cycles.quads
           : arithmetic == Arithmetic::SplitPairs   ? step_cycles.split_pairs
           : arithmetic == Arithmetic::BoundedPairs ? step_cycles.bounded_pairs
                                                    : step_cycles.widened;
  }
  constexpr bool has(Arithmetic arithmetic) const { return cycles_of(arithmetic) > 0; }
};

/// Winograd's sums come out times 4 for tiles of 2 x 2, and times 9 x 64 for 4 x 4. This undoes the 9, modulo
/// 2^32.
inline constexpr std::int32_t kInverseOfNine = 954437177;

/// The microkernels that use vector instructions, the fastest first.
std::span<const Microkernel* const> vector_microkernels();
/// In plain C++, so it runs the drivers on any CPU, and states what the others compute.
extern const Microkernel kPortable;
/// The fastest microkernel that runs with these features.
const Microkernel& best_microkernel(CpuFeatures features);

}  // namespace blocq::own
