#pragma once

#include <memory>
#include <vector>

#include "runtime/micro/microkernel.h"
#include "runtime/step/candidate.h"

namespace blocq::own {

/// Each driver on this microkernel, in each arithmetic that suits both.
std::vector<std::unique_ptr<Candidate>> candidates_of(const Microkernel& micro);

}  // namespace blocq::own
