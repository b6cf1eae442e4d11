#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/parallel.h"
#include "runtime/dnnl/conv/problem.h"
#include "runtime/dnnl/sums.h"

// Restates a convolution as a sum of forward ones that oneDNN computes exactly. "The loop nest" in
// docs/onednn.md defines slice, phase, piece and term.
namespace blocq::onednn {

/// Evenly spaced taps of a kernel's axis.
struct Taps {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 1;
};

/// A part of what each output sums over: some input channels, and some taps along each axis.
struct Slice {
  /// Within each group.
  Range channels;
  std::array<Taps, 3> taps;
};

/// One slice for a forward convolution. For a transposed one, one for each set of taps that reach the same
/// output pixels, which is a forward convolution with no multiplications by zero.
std::vector<Slice> phases_of(const ConvProblem& problem);

/// oneDNN's float kernels for SSE4.1 have no third axis.
inline bool runs_by_planes(const ConvProblem& problem, const Target& target) {
  return !problem.quantized() && problem.rank == 3 && target.isa == Isa::Sse41;
}
/// An upper bound on the pieces that phases and planes make, without listing them.
std::int64_t count_pieces(const ConvProblem& problem, const Target& target);

/// Cuts the slices to one tap in depth each, which makes each a batch of 2-D convolutions.
std::vector<Slice> cut_into_planes(const std::vector<Slice>& slices);

/// Halves the slices until, in every slice of every weight, an output's weights of either sign add up to at
/// most kExactWeightSum.
std::vector<Slice> cut_for_exact_sums(const ConvProblem& problem, std::vector<Slice> slices,
                                      const std::vector<Tensor>& weights);

/// A slice as a forward convolution, and the pixels of the whole result that it adds to.
struct Piece {
  /// An output size is 0 if the slice reaches no pixel.
  ConvProblem problem;
  std::int64_t first_channel = 0;
  std::array<std::int64_t, 3> first_pixel{};
  std::array<std::int64_t, 3> pixel_step{1, 1, 1};
};
Piece piece_of(const ConvProblem& problem, const Slice& slice);

/// A slice of a logical weight, as its piece reads it, with each group zero-padded to the given channels.
Tensor slice_weight(const Tensor& weight, const ConvProblem& problem, const Slice& slice,
                    std::int64_t in_channels, std::int64_t out_channels);

}  // namespace blocq::onednn
