#pragma once

#include "blocq/session.h"

namespace blocq::cli {

/// Adds repeatable made-up values for the inputs that `feeds` lacks. Dimensions that are neither declared nor
/// given are those that `explain` assumes.
Feeds with_made_up_inputs(const Session& session, Feeds feeds, const InputShapes& shapes);

}  // namespace blocq::cli
