#include "commands/commands.h"
#include "support/files.h"
#include "support/inputs.h"
#include "support/made_up_inputs.h"
#include "support/overwrite.h"
#include "support/terminal.h"
#include "views/dot.h"
#include "views/html.h"
#include "views/text.h"

namespace blocq::cli {
namespace {

Report examine(const Session& session, const Arguments& arguments) {
  const Feeds given = read_inputs(session, arguments.inputs);
  const Progress progress(arguments.profile ? "Profiling" : "Planning");
  Explanation explanation = session.explain(with_shapes_of(given, arguments.shapes));
  require_quantized(explanation, arguments.options.require_quantized);
  Profile profile;
  if (arguments.profile)
    profile = measure_steps(session, with_made_up_inputs(session, given, arguments.shapes));
  return {arguments.model, std::move(explanation), std::move(profile)};
}

std::string render(const Report& report, const Arguments& arguments) {
  if (arguments.json) return to_json(report.explanation) + '\n';
  if (arguments.dot) return explanation_dot(report);
  return arguments.html ? explanation_html(report) : explanation_text(report, arguments.all);
}

}  // namespace

int explain_command(const Arguments& arguments) {
  // The share is checked for the shapes that are given, not for those that loading would assume.
  Options options = arguments.options;
  options.require_quantized = 0;
  const Session session = load_model(arguments.model, options);
  refuse_to_overwrite_inputs(arguments, session, {arguments.output});
  write_text(arguments.output, render(examine(session, arguments), arguments));
  return kDone;
}

}  // namespace blocq::cli
