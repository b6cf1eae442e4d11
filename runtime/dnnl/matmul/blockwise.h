#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::onednn {

/// Takes any FusedBlockDense, and unpacks its weight for oneDNN's products a block at a time. On rounded data
/// it gives the same bytes as Blocq's own kernels.
std::unique_ptr<Candidate> blockwise_candidate();

}  // namespace blocq::onednn
