#include "commands/commands.h"
#include "support/files.h"
#include "support/overwrite.h"
#include "support/terminal.h"

namespace blocq::cli {

int compile_command(const Arguments& arguments) {
  const Session session = load_model(arguments.model, arguments.options);
  refuse_to_overwrite_inputs(arguments, session, {arguments.output});
  uninterrupted([&] {
    const Progress progress("Writing");
    session.save(arguments.output);
  });
  return kDone;
}

}  // namespace blocq::cli
