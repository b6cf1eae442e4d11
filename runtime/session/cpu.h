#pragma once

#include <string>
#include <string_view>

#include "runtime/step/target.h"

namespace blocq {

std::string cpu_name();
/// The best target that this CPU and the system allow within `cap`. With no cap it asks oneDNN, which fixes
/// oneDNN's instruction set for the process.
Target detect_target(Isa cap);
/// As detect_target(), but fixes nothing, and respects an instruction set that is already fixed.
Target foresee_target(Isa cap);
std::string_view isa_name(const Target& target);

/// Makes oneDNN and Blocq's vector code keep to the target. The first call settles it for the process, and a
/// later one that asks for another instruction set throws.
void use_target(const Target& target);

}  // namespace blocq
