#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::onednn {

inline constexpr std::string_view kFamily = "dnnl";
inline constexpr std::string_view kBfloat16 = "dnnl:bfloat16";

/// Takes any legalized FusedConv, FusedDense or FusedMatMul, quantized or float, on any CPU.
std::unique_ptr<Candidate> candidate_for_any_layer();
/// Runs only on AMX, and takes the layers that fill its tiles.
std::unique_ptr<Candidate> candidate_for_large_layers();
/// Rounds the operands of float layers to bfloat16, on CPUs that multiply those. Sums and results stay
/// float32.
std::unique_ptr<Candidate> candidate_for_bfloat16();

}  // namespace blocq::onednn
