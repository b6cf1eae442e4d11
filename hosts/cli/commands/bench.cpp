#include "blocq/info.h"
#include "commands/commands.h"
#include "support/files.h"
#include "support/generation.h"
#include "support/inputs.h"
#include "support/made_up_inputs.h"
#include "support/measure.h"
#include "support/overwrite.h"
#include "support/stopwatch.h"
#include "support/terminal.h"
#include "views/json.h"
#include "views/text.h"

namespace blocq::cli {
namespace {

void measure(const Session& session, const Arguments& arguments, Benchmark& result) {
  const Progress progress("Measuring");
  try {
    result.latency =
        measure_latency(session, result.feeds, arguments.callers, arguments.runs, arguments.seconds);
  } catch (const Error& error) {
    if (result.made_up.empty()) throw;
    throw Error(std::string(error.what()) +
                "\nThe inputs were made up; give real ones with --input, or sizes with --shape.");
  }
  result.peak_memory_bytes = peak_memory_bytes();
  if (arguments.profile || !arguments.trace.empty()) result.profile = measure_steps(session, result.feeds);
}

}  // namespace

int bench_command(const Arguments& arguments) {
  Options options = arguments.options;
  const SystemInfo system = system_info(options.isa);
  // Callers share the CPUs, as in a server.
  if (options.threads == 0) options.threads = std::max(1, system.default_threads / arguments.callers);
  Benchmark result{.model = arguments.model,
                   .cpu = system.cpu,
                   .isa = system.isa,
                   .threads = options.threads,
                   .callers = arguments.callers};

  const Stopwatch stopwatch;
  const Session session = load_model(arguments.model, options);
  result.load_seconds = stopwatch.seconds();

  const Feeds given = read_inputs(session, arguments.inputs);
  if (arguments.generates) {
    const Progress progress("Measuring");
    measure_generation(session, arguments, given, result);
  } else {
    result.feeds = with_made_up_inputs(session, given, arguments.shapes);
  }
  for (const auto& [name, tensor] : result.feeds) {
    if (!given.contains(name)) result.made_up.push_back(name);
  }
  if (!arguments.generates) measure(session, arguments, result);
  // After measuring, since the check may read the model again, which would count toward peak memory.
  refuse_to_overwrite_inputs(arguments, session, {arguments.trace});
  if (!arguments.trace.empty()) write_text(arguments.trace, chrome_trace(result.profile));
  if (!arguments.profile) result.profile.clear();
  print(arguments.json ? benchmark_json(result) : benchmark_text(result));
  return kDone;
}

}  // namespace blocq::cli
