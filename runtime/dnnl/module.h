#pragma once

#include <string>

#include "runtime/step/target.h"

// The state of oneDNN that the whole process shares. No other folder includes oneDNN.
namespace blocq::onednn {

std::string version();

/// The best instruction set that oneDNN uses. Asking counts as its first use.
Isa effective_isa();
/// The target with the instruction set that oneDNN uses. Asking counts as its first use.
Target as_in_use(Target target);
/// The cap that the environment variable ONEDNN_MAX_CPU_ISA sets. Asking settles nothing.
Isa cap_from_environment();

/// Caps oneDNN's instruction set. It takes effect only before oneDNN's first use in the process, and throws
/// if that has left oneDNN with another set than `target` describes.
void use_target(const Target& target);

}  // namespace blocq::onednn
