#include "blocq/tensor_file.h"
#include "blocq/text.h"
#include "commands/commands.h"
#include "support/elements.h"
#include "support/files.h"
#include "support/format.h"
#include "support/inputs.h"
#include "support/overwrite.h"
#include "support/terminal.h"

namespace blocq::cli {
namespace {

std::string preview(const Tensor& tensor) {
  constexpr std::int64_t kShown = 10;
  std::string text;
  for (std::int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) text += element_text(tensor, i) + ' ';
  return tensor.size() > kShown ? text + "..." : text;
}

std::vector<Tensor> run_with_progress(const Session& session, const Feeds& feeds) {
  const Progress progress("Running");
  return session.run(feeds);
}

// Returns the files' paths.
std::vector<std::string> write_outputs(const Arguments& arguments, const Session& session,
                                       const std::vector<Tensor>& outputs) {
  const std::filesystem::path folder = arguments.output;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(concat("cannot make the folder ", quote(folder.native()), ": ", error.message()));
  std::vector<std::string> paths = safe_file_names(names_of(session.outputs()));
  for (std::string& path : paths) path = folder / concat(path, ".npy");
  // Checked after the folders are made, since a path with ".." cannot be resolved before.
  refuse_to_overwrite_inputs(arguments, session, paths);
  uninterrupted([&] {
    for (std::size_t i = 0; i < outputs.size(); ++i) write_npy(paths[i], outputs[i]);
  });
  return paths;
}

}  // namespace

int run_command(const Arguments& arguments) {
  const Session session = load_model(arguments.model, arguments.options);
  const std::vector<Tensor> outputs = run_with_progress(session, read_inputs(session, arguments.inputs));
  const std::vector<std::string> names = names_of(session.outputs());
  std::vector<std::string> paths;
  if (!arguments.output.empty()) paths = write_outputs(arguments, session, outputs);

  std::vector<Row> rows(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    rows[i] = {printable(names[i]), type_and_shape(outputs[i]),
               paths.empty() ? preview(outputs[i]) : printable(paths[i])};
  }
  print(table(rows, "lll"));
  return kDone;
}

}  // namespace blocq::cli
