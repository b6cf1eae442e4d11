#include "support/inputs.h"

#include <algorithm>
#include <cctype>
#include <random>

#include "blocq/tensor_file.h"
#include "blocq/text.h"
#include "support/elements.h"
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

struct Interval {
  int lowest;
  int highest;
};

// Wide integers are mostly indices, such as token ids, and 0 and 1 are in range of almost any table.
Interval integers_for(const std::string& lowercase_name, const Tensor& tensor) {
  const auto mentions = [&](const char* word) { return lowercase_name.find(word) != std::string::npos; };
  if (mentions("mask")) return {1, 1};
  if (mentions("type") || mentions("segment")) return {0, 0};
  switch (tensor.type()) {
    case DType::UInt8:
      return {0, 255};
    case DType::Int8:
      return {-128, 127};
    case DType::UInt4:
      return {0, 15};
    case DType::Int4:
      return {-8, 7};
    default:
      return {tensor.size() == 1 ? 1 : 0, 1};
  }
}

Tensor make_up(std::string name, DType type, Shape shape, std::mt19937& random) {
  Tensor tensor(type, std::move(shape));
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const Interval interval = integers_for(name, tensor);
  std::uniform_int_distribution<int> integers(interval.lowest, interval.highest);
  std::normal_distribution<float> floats;
  // A lone float is often a scale, which must be positive.
  const bool normal = holds_floats(type) && interval.lowest != interval.highest && tensor.size() > 1;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    set_element(tensor, i, normal ? floats(random) : static_cast<float>(integers(random)));
  }
  return tensor;
}

Shape concrete_shape(const ValueInfo& input) {
  if (!input.shape || !std::ranges::all_of(*input.shape, &Dim::known)) {
    throw Error(concat("the shape of input ", quote(input.name), " is not known; give it with --shape"));
  }
  Shape shape;
  for (const Dim& dim : *input.shape) shape.push_back(dim.size);
  return shape;
}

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

Feeds with_made_up_inputs(const Session& session, Feeds feeds, const InputShapes& shapes) {
  const auto fed = [&](const ValueInfo& input) { return feeds.contains(input.name); };
  if (shapes.empty() && std::ranges::all_of(session.inputs(), fed)) return feeds;
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): runs must be repeatable
  for (const ValueInfo& input : session.explain(with_shapes_of(feeds, shapes)).inputs) {
    if (!fed(input)) feeds[input.name] = make_up(input.name, input.type, concrete_shape(input), random);
  }
  return feeds;
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &ValueInfo::name);
  return names;
}

}  // namespace blocq::cli
