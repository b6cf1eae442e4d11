#pragma once

#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq::cli {

/// Reads each NAME=FILE or FILE. An array with no name goes to the first input that has none yet.
Feeds read_inputs(const Session& session, const std::vector<std::string>& specifications);
/// The paths that read_inputs() reads.
std::vector<std::string> input_files(const Session& session, const std::vector<std::string>& specifications);

/// `shapes` and those of the feeds. Throws if they disagree.
InputShapes with_shapes_of(const Feeds& feeds, InputShapes shapes);

std::vector<std::string> names_of(const std::vector<ValueInfo>& values);

}  // namespace blocq::cli
