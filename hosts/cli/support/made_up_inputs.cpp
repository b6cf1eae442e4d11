#include "support/made_up_inputs.h"

#include <algorithm>
#include <cctype>
#include <random>

#include "blocq/text.h"
#include "support/elements.h"
#include "support/format.h"
#include "support/inputs.h"

namespace blocq::cli {
namespace {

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

Feeds with_made_up_inputs(const Session& session, Feeds feeds, const InputShapes& shapes) {
  const auto fed = [&](const ValueInfo& input) { return feeds.contains(input.name); };
  if (shapes.empty() && std::ranges::all_of(session.inputs(), fed)) return feeds;
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): runs must be repeatable
  for (const ValueInfo& input : session.explain(with_shapes_of(feeds, shapes)).inputs) {
    if (!fed(input)) feeds[input.name] = make_up(input.name, input.type, concrete_shape(input), random);
  }
  return feeds;
}

}  // namespace blocq::cli
