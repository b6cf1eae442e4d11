#pragma once

#include <memory>
#include <string_view>

#include "runtime/step/candidate.h"

namespace blocq::own {

inline constexpr std::string_view kFloatConv1d = "blocq:conv1d:float";

/// Float convs along one axis, transposed ones too, that have one group or are depthwise. Audio has another
/// length in nearly every call, and oneDNN would generate each layer's code again for each length.
std::unique_ptr<Candidate> float_conv1d_candidate();

}  // namespace blocq::own
