#include "blocq/info.h"

#include "commands/commands.h"
#include "support/format.h"
#include "support/terminal.h"
#include "views/json.h"

namespace blocq::cli {

int info_command(const Arguments& arguments) {
  const SystemInfo info = system_info(arguments.options.isa);
  const std::vector<Row> rows = {
      {"Blocq", info.version},
      {"oneDNN", info.onednn_version},
      {"CPU", info.cpu},
      {"ISA", info.isa},
      {"Fast int8", info.fast_int8 ? "yes" : "no (Blocq avoids the instructions that saturate)"},
      {"Threads", std::to_string(info.default_threads)},
  };
  print(arguments.json ? info_json(info) : table(rows, "ll"));
  return kDone;
}

}  // namespace blocq::cli
