#pragma once

#include "arguments.h"
#include "support/measure.h"

namespace blocq::cli {

/// Times a made-up prompt, and then single tokens through a state, whose times become the result's latency.
/// `given` is fed in every call.
void measure_generation(const Session& session, const Arguments& arguments, const Feeds& given,
                        Benchmark& result);

}  // namespace blocq::cli
