#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::onednn {

inline constexpr std::string_view kFamily = "dnnl";

/// Takes any legalized FusedConv, FusedDense or FusedMatMul, quantized or float, on any CPU.
std::unique_ptr<Candidate> candidate_for_any_layer();
/// Runs only on AMX, and takes the layers that fill its tiles.
std::unique_ptr<Candidate> candidate_for_large_layers();

}  // namespace blocq::onednn
