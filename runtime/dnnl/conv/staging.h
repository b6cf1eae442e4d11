#pragma once

#include <cstdint>
#include <span>

#include "runtime/dnnl/conv/slices.h"

// Copies of the data, for a primitive that cannot read the convolution's own input. `kernel` is the problem
// as that primitive sees it.
namespace blocq::onednn {

/// Whether oneDNN can be trusted with the problem as it is. Its kernels get padding wrong in some layers with
/// a zero point, three axes or windows larger than the input, and read past a strided input of few bytes a
/// pixel.
bool runs_in_place(const ConvProblem& problem, bool has_zero_point);

/// The problem with its padding made part of the input, without the pixels that a kernel of 1 strides over,
/// and with each group's channels rounded up.
ConvProblem staged_problem(ConvProblem problem, std::int64_t channel_multiple);

/// Copies what the piece reads of `data`. All else gets the zero point of its group: `zero_points` has one
/// for each group, one for all, or none for 0.
void stage_input(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* data,
                 std::span<const std::uint8_t> zero_points, void* staged);

/// Writes two tensors of uint8 that add up to the data, one after the other. Their elements are at most 128,
/// so two products with int8 weights fit 16 bits.
void split_data(const void* data, std::int64_t count, std::uint8_t* halves);

}  // namespace blocq::onednn
