#include "support/overwrite.h"

#include <filesystem>

#include "blocq/model_files.h"
#include "blocq/text.h"
#include "support/format.h"
#include "support/inputs.h"

namespace blocq::cli {
namespace {

namespace fs = std::filesystem;

struct Source {
  const char* role;
  fs::path path;
};

std::vector<Source> sources_of(const Arguments& arguments, const Session& session) {
  std::vector<Source> sources = {{"the model", arguments.model}};
  // A pipe cannot be read a second time.
  if (std::error_code ignored; fs::is_regular_file(arguments.model, ignored)) {
    for (const fs::path& file : external_data_files(arguments.model))
      sources.push_back({"the model's external data file", file});
  }
  for (const std::string& file : input_files(session, arguments.inputs))
    sources.push_back({"the input file", file});
  return sources;
}

// Empty if writing there replaces no file. As in write_file(), "absent/../name" stands for "name".
fs::path file_replaced_by(const std::string& output) {
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(fs::absolute(output, ignored), ignored);
  return fs::is_regular_file(target, ignored) ? target : fs::path();
}

}  // namespace

void refuse_to_overwrite_inputs(const Arguments& arguments, const Session& session,
                                const std::vector<std::string>& outputs) {
  std::vector<Source> sources;
  for (const std::string& output : outputs) {
    const fs::path replaced = file_replaced_by(output);
    if (replaced.empty()) continue;
    // Listing the sources reads the model again, so it is done only if an output exists already.
    if (sources.empty()) sources = sources_of(arguments, session);
    for (const auto& [role, path] : sources) {
      if (std::error_code ignored; fs::equivalent(replaced, path, ignored))
        throw Error(concat("the output ", quote(output), " would replace ", role, ' ', quote(path.native())));
    }
  }
}

}  // namespace blocq::cli
