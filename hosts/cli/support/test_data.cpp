#include "support/test_data.h"

#include <algorithm>
#include <set>

#include "blocq/tensor_file.h"
#include "blocq/text.h"
#include "support/format.h"

namespace blocq::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error) throw Error(concat("cannot read the folder ", quote(folder.native()), ": ", error.message()));
  std::erase_if(entries, [](const fs::path& entry) { return entry.filename().native().starts_with('.'); });
  std::ranges::sort(entries);
  return entries;
}

void add_cases(const fs::path& folder, std::set<fs::path>& visited, std::vector<fs::path>& cases) {
  const std::vector<fs::path> entries = entries_of(folder);
  // Symbolic links may form a loop.
  if (!visited.insert(fs::canonical(folder)).second) return;
  if (fs::exists(folder / "model.onnx") || !data_sets_in(folder).empty()) return cases.push_back(folder);
  for (const fs::path& entry : entries) {
    if (fs::is_directory(entry)) add_cases(entry, visited, cases);
  }
}

}  // namespace

std::vector<fs::path> find_cases(const fs::path& folder) {
  std::set<fs::path> visited;
  std::vector<fs::path> cases;
  add_cases(folder, visited, cases);
  return cases;
}

std::vector<fs::path> data_sets_in(const fs::path& folder) {
  std::vector<fs::path> entries = entries_of(folder);
  std::erase_if(entries, [](const fs::path& entry) {
    return !entry.filename().native().starts_with("test_data_set") || !fs::is_directory(entry);
  });
  return entries;
}

fs::path model_in(const fs::path& folder) {
  if (fs::exists(folder / "model.onnx")) return folder / "model.onnx";
  std::vector<fs::path> models = entries_of(folder);
  std::erase_if(models, [](const fs::path& entry) {
    return entry.extension() != ".onnx" && entry.extension() != ".blocq";
  });
  if (models.size() != 1) throw Error("there is no model.onnx");
  return models[0];
}

std::vector<Tensor> read_numbered(const fs::path& data_set, const std::string& prefix,
                                  const std::vector<std::string>& names) {
  std::vector<Tensor> tensors;
  std::vector<std::string> own_names;
  while (true) {
    const fs::path path = data_set / concat(prefix, '_', tensors.size(), ".pb");
    if (!fs::exists(path)) break;
    const std::vector<NamedTensor> content = read_tensors(path);
    if (content.size() != 1) throw Error(quote(path.native()) + " must hold one tensor");
    tensors.push_back(content[0].tensor);
    own_names.push_back(content[0].name);
  }
  if (tensors.size() != names.size()) {
    throw Error(concat("found ", count_of(tensors.size(), prefix + "_N.pb file"), ", but the model has ",
                       count_of(names.size(), prefix)));
  }
  if (own_names == names || !std::ranges::is_permutation(own_names, names)) return tensors;
  std::vector<Tensor> ordered(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    ordered[i] = tensors[std::ranges::find(own_names, names[i]) - own_names.begin()];
  }
  return ordered;
}

}  // namespace blocq::cli
