#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::own {

/// FusedAttention as two matrix products over blocks of queries, whose scores stay in cache.
std::unique_ptr<Candidate> attention_candidate();

}  // namespace blocq::own
