#pragma once

#include <string>
#include <vector>

#include "arguments.h"

namespace blocq::cli {

/// Throws if writing one of `outputs` would replace a file that the command reads, under any of its names:
/// the model, its external data or an input. `session` is the loaded model.
void refuse_to_overwrite_inputs(const Arguments& arguments, const Session& session,
                                const std::vector<std::string>& outputs);

}  // namespace blocq::cli
