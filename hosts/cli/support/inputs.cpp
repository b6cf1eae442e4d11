#include "support/inputs.h"

#include <algorithm>

#include "blocq/tensor_file.h"
#include "blocq/text.h"
#include "support/format.h"
#include "support/terminal.h"

namespace blocq::cli {
namespace {

constexpr std::size_t kNamesShown = 8;

struct Specification {
  std::optional<std::string> name;
  std::string path;
};

// NAME=FILE or FILE. Both names and paths may hold '=', so the model's own names decide.
Specification split(const std::string& text, const std::vector<std::string>& names) {
  std::optional<std::size_t> longest;
  for (const std::string& name : names) {
    if (text.starts_with(name + '=')) longest = std::max(longest.value_or(0), name.size());
  }
  const std::size_t equals = longest.value_or(text.find('='));
  std::error_code ignored;
  if (equals == std::string::npos || (!longest && std::filesystem::exists(text, ignored)))
    return {std::nullopt, text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

class InputReader {
 public:
  explicit InputReader(const Session& session) : inputs_(names_of(session.inputs())) {}

  void read(const std::string& specification) {
    const auto [given_name, path] = split(specification, inputs_);
    if (!given_name) return read_all(path);
    const std::string& name = *given_name;
    const std::vector<NamedTensor> tensors = read_tensors(path);
    const auto found =
        tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, name, &NamedTensor::name);
    if (found == tensors.end()) {
      throw Error(
          concat(quote(path), " holds ", count_of(tensors.size(), "array"), ", none named ", quote(name)));
    }
    add(name, found->tensor);
  }

  Feeds finish() {
    for (const auto& [path, tensor] : unnamed_) {
      const auto open =
          std::ranges::find_if(inputs_, [&](const auto& name) { return !feeds_.contains(name); });
      if (open == inputs_.end()) {
        throw Error(concat("no input is left for ", quote(path), ": the model has ",
                           count_of(inputs_.size(), "input")));
      }
      add(*open, tensor);
    }
    return feeds_;
  }

 private:
  void read_all(const std::string& path) {
    const std::vector<NamedTensor> tensors = read_tensors(path);
    const bool only_choice = tensors.size() == 1 && inputs_.size() == 1;
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : tensors) {
      if (std::ranges::count(inputs_, name) > 0) {
        add(name, tensor);
      } else if (only_choice || name.empty() || name.starts_with("arr_")) {  // numpy.savez's unnamed arrays
        unnamed_.emplace_back(path, tensor);
      } else {
        unused.push_back(name);
      }
    }
    if (unused.size() == tensors.size()) {
      throw Error(concat(quote(path), " holds ", unused.empty() ? "no array" : list_of(unused, kNamesShown),
                         ", but the model's inputs are ", list_of(inputs_, kNamesShown)));
    }
    if (!unused.empty()) {
      report(concat("ignoring ", list_of(unused, kNamesShown), " in ", quote(path),
                    ": not among the model's inputs"));
    }
  }

  void add(const std::string& name, const Tensor& tensor) {
    if (!feeds_.emplace(name, tensor).second) throw Error(concat("input ", quote(name), " is given twice"));
  }

  std::vector<std::string> inputs_;
  Feeds feeds_;
  std::vector<std::pair<std::string, Tensor>> unnamed_;
};

}  // namespace

Feeds read_inputs(const Session& session, const std::vector<std::string>& specifications) {
  InputReader reader(session);
  for (const std::string& specification : specifications) reader.read(specification);
  return reader.finish();
}

std::vector<std::string> input_files(const Session& session, const std::vector<std::string>& specifications) {
  const std::vector<std::string> names = names_of(session.inputs());
  std::vector<std::string> files;
  files.reserve(specifications.size());
  for (const std::string& specification : specifications) files.push_back(split(specification, names).path);
  return files;
}

InputShapes with_shapes_of(const Feeds& feeds, InputShapes shapes) {
  for (const auto& [name, tensor] : feeds) {
    const Shape& shape = shapes.emplace(name, tensor.shape()).first->second;
    if (shape == tensor.shape()) continue;
    throw Error(concat("input ", quote(name), " has shape ", to_string(tensor.shape()), ", but --shape says ",
                       to_string(shape)));
  }
  return shapes;
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &ValueInfo::name);
  return names;
}

}  // namespace blocq::cli
