#pragma once

#include <memory>

#include "runtime/micro/microkernel.h"
#include "runtime/step/candidate.h"

// Blocq's own kernels for FusedBlockDense.
namespace blocq::own {

inline constexpr std::string_view kFloatBlockwise = "blocq:blockwise:float";

/// For layers that round their data.
std::unique_ptr<Candidate> integer_blockwise_candidate(const Microkernel& micro);
/// For layers that multiply their data as floats.
std::unique_ptr<Candidate> float_blockwise_candidate();

}  // namespace blocq::own
