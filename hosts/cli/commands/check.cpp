#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "blocq/text.h"
#include "commands/commands.h"
#include "support/elements.h"
#include "support/format.h"
#include "support/inputs.h"
#include "support/terminal.h"
#include "support/test_data.h"

namespace blocq::cli {
namespace {

namespace fs = std::filesystem;

// Decides whether an element is right: integers exactly, floats within a tolerance.
class Judge {
 public:
  Judge(const Tensor& expected, const Arguments& arguments) : expected_(expected) {
    double largest = 1;
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      if (const double value = element_at(expected, i); std::isfinite(value))
        largest = std::max(largest, std::abs(value));
    }
    // 16-bit floats cannot hold five digits, so they may be one step off.
    const double step = expected.type() == DType::Float16    ? 0x1p-10
                        : expected.type() == DType::BFloat16 ? 0x1p-7
                                                             : 0;
    absolute_ = arguments.absolute_tolerance.value_or(1e-5 * largest);
    relative_ = arguments.relative_tolerance.value_or(step);
  }

  bool accepts(const Tensor& actual, std::int64_t index) const {
    if (!holds_floats(actual.type())) {
      const std::size_t width = element_size(actual.type());
      return std::memcmp(actual.data<char>() + index * width, expected_.data<char>() + index * width,
                         width) == 0;
    }
    const double got = element_at(actual, index);
    const double wanted = element_at(expected_, index);
    if (!std::isfinite(wanted)) return std::isnan(wanted) ? std::isnan(got) : got == wanted;
    return std::abs(got - wanted) <= absolute_ + relative_ * std::abs(wanted);
  }

 private:
  Tensor expected_;
  double absolute_ = 0;
  double relative_ = 0;
};

Shape position_of(std::int64_t index, Shape shape) {
  for (auto size = shape.rbegin(); size != shape.rend(); ++size)
    *size = std::exchange(index, index / *size) % *size;
  return shape;
}

void check_output(const std::string& name, const Tensor& actual, const Tensor& expected,
                  const Arguments& arguments) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    throw Error(concat("output ", quote(name), " is ", type_and_shape(actual), ", expected ",
                       type_and_shape(expected)));
  }
  const Judge judge(expected, arguments);
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (!judge.accepts(actual, i) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return;
  throw Error(concat("mismatch in ", wrong, " of ", actual.size(), " elements of output ", quote(name),
                     "; the first, at ", to_string(position_of(first, actual.shape())), ", is ",
                     element_text(actual, first), ", expected ", element_text(expected, first)));
}

void check_data_set(const Session& session, const fs::path& data_set, const Arguments& arguments) {
  const std::vector<std::string> input_names = names_of(session.inputs());
  const std::vector<std::string> output_names = names_of(session.outputs());
  const std::vector<Tensor> inputs = read_numbered(data_set, "input", input_names);
  const std::vector<Tensor> expected = read_numbered(data_set, "output", output_names);
  Feeds feeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) feeds[input_names[i]] = inputs[i];
  const std::vector<Tensor> actual = session.run(feeds);
  for (std::size_t i = 0; i < actual.size(); ++i)
    check_output(output_names[i], actual[i], expected[i], arguments);
}

// Returns the cause of the failure, if there is one.
std::optional<std::string> check_case(const fs::path& folder, const Arguments& arguments) {
  const Progress progress("Checking " + shortened(folder.native(), 50));
  std::string place;
  try {
    const Session session(model_in(folder), arguments.options);
    const std::vector<fs::path> data_sets = data_sets_in(folder);
    if (data_sets.empty()) throw Error("there is no test_data_set_* folder");
    for (const fs::path& data_set : data_sets) {
      place = data_set.filename().native() + ": ";
      check_data_set(session, data_set, arguments);
    }
  } catch (const std::exception& error) {
    return place + error.what();
  }
  return std::nullopt;
}

}  // namespace

int check_command(const Arguments& arguments) {
  std::vector<fs::path> cases;
  for (const std::string& folder : arguments.folders) {
    const std::vector<fs::path> found = find_cases(folder);
    if (found.empty()) throw Error("there is no model.onnx with test data in or under " + quote(folder));
    cases.insert(cases.end(), found.begin(), found.end());
  }
  std::size_t passed = 0;
  for (const fs::path& folder : cases) {
    const std::optional<std::string> failure = check_case(folder, arguments);
    print(concat(failure ? "FAIL  " : "ok    ", printable(folder.native()), '\n'));
    if (failure) report(folder.native() + ": " + *failure);
    passed += failure ? 0 : 1;
  }
  print(concat(passed, " of ", cases.size(), " passed\n"));
  return passed == cases.size() ? kDone : kFailed;
}

}  // namespace blocq::cli
