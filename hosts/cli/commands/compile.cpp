#include "blocq/text.h"
#include "commands/commands.h"
#include "support/files.h"
#include "support/terminal.h"

namespace blocq::cli {

int compile_command(const Arguments& arguments) {
  if (std::error_code ignored; std::filesystem::equivalent(arguments.model, arguments.output, ignored)) {
    throw Error("the output " + quote(arguments.output) + " would replace the model itself");
  }
  const Session session = load_model(arguments.model, arguments.options);
  uninterrupted([&] {
    const Progress progress("Writing");
    session.save(arguments.output);
  });
  return kDone;
}

}  // namespace blocq::cli
