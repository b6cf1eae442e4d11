#include "commands/commands.h"
#include "support/files.h"
#include "support/inputs.h"
#include "support/made_up_inputs.h"
#include "support/terminal.h"
#include "views/comparison.h"
#include "views/json.h"

namespace blocq::cli {
namespace {

Comparison compare(const Arguments& arguments) {
  const Session session = load_model(arguments.model, arguments.options);
  std::optional<Session> original;
  if (!arguments.float_model.empty()) {
    original = load_model(arguments.float_model, {.threads = arguments.options.threads,
                                                  .isa = arguments.options.isa,
                                                  .memory_limit = arguments.options.memory_limit});
  }
  const Feeds given = read_inputs(session, arguments.inputs);
  const Progress progress("Comparing");
  const Feeds feeds = with_made_up_inputs(session, given, arguments.shapes);
  Comparison comparison{.made_up_inputs = feeds.size() > given.size(),
                        .layers = compare_layers(session, feeds)};
  if (original) comparison.errors = rank_quantization_errors(session, *original, feeds);
  return comparison;
}

}  // namespace

int compare_command(const Arguments& arguments) {
  const Comparison comparison = compare(arguments);
  print(arguments.json ? comparison_json(comparison) : comparison_text(comparison));
  return comparison.within_contract() ? kDone : kFailed;
}

}  // namespace blocq::cli
