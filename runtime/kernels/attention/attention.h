#pragma once

#include <memory>

#include "runtime/step/candidate.h"

namespace blocq::own {

/// FusedAttention over blocks of queries and tiles of keys, with a running softmax.
std::unique_ptr<Candidate> attention_candidate();

}  // namespace blocq::own
