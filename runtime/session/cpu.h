#pragma once

#include <string>
#include <string_view>

#include "runtime/step/target.h"

namespace blocq {

std::string cpu_name();
/// This CPU within the cap, as far as the system allows. Without a cap it follows oneDNN, which settles that
/// library's instruction set just as its first use by anyone would, and so leaves use_target() nothing to
/// cap.
Target detect_target(Isa cap);
/// The same, and within the set that the process has settled on, but this settles nothing.
Target foresee_target(Isa cap);
std::string_view isa_name(const Target& target);

/// Makes oneDNN and Blocq's vector code keep to the target. The first call settles it for the process, and a
/// later one that asks for another instruction set throws.
void use_target(const Target& target);

}  // namespace blocq
