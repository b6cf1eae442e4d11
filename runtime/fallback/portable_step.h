#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/step/candidate.h"

namespace blocq {

/// Such as "portable:Softmax".
std::string portable_kernel_name(const Op& op);

/// Runs an operator's portable kernel. The tensors give types and shapes only.
std::unique_ptr<Step> make_portable_step(OpPtr op, std::vector<Tensor> inputs, std::vector<Tensor> outputs,
                                         std::string kernel);

/// Takes any layer, on row-major tensors, and reads a conv's or dense's weight as an input.
std::unique_ptr<Candidate> fallback_candidate();

}  // namespace blocq
