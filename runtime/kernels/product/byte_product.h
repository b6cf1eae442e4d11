#pragma once

#include <memory>

#include "runtime/micro/microkernel.h"
#include "runtime/step/candidate.h"

namespace blocq::own {

/// Multiplies two 8-bit tensors that both come with the call.
std::unique_ptr<Candidate> byte_product_candidate(const Microkernel& micro);

}  // namespace blocq::own
