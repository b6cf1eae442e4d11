#include "part.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "blocq/text.h"

namespace blocq::ort {
namespace {

/// Whether the host checks this input against its declared shape in each run. It checks only the main graph's
/// inputs, and accepts a vector for a scalar. Shapes declared for inner values are often stale.
bool has_checked_shape(Ort::ConstGraph graph, Ort::ConstValueInfo input) {
  if (graph.GetParentNode() || !(input.IsRequiredGraphInput() || input.IsOptionalGraphInput())) return false;
  const ValueInfo info = describe(input, Detail::Rank);
  return info.shape && !info.shape->empty();
}

/// Whether the constant keeps its address for the life of the session. The host allocates small constants and
/// external data anew for each offer, and again for the session.
bool stays_in_place(Ort::ConstValueInfo initializer, Ort::ConstValue value) {
  if (!value || bytes_of(value).size() < kSmallestLent) return false;
  Ort::ExternalInitializerInfo external(nullptr);
  Ort::ThrowOnError(initializer.GetExternalInitializerInfo(external));
  return !external;
}

void check_types(const std::vector<ValueInfo>& outputs, const Values& expected) {
  const auto same_type = [](const ValueInfo& output, Ort::ConstValueInfo value) {
    return output.type == type_of(value);
  };
  if (const auto differs = std::ranges::mismatch(outputs, expected, same_type).in2; differs != expected.end())
    throw Error("Blocq and ONNX Runtime disagree on the type of " + quote(differs->GetName()));
}

}  // namespace

Fingerprint::Fingerprint(const Constant& constant)
    : name_(constant.name),
      type_(constant.value.GetTensorTypeAndShapeInfo().GetElementType()),
      shape_(constant.value.GetTensorTypeAndShapeInfo().GetShape()) {
  const std::span<const std::byte> bytes = bytes_of(constant.value);
  if (constant.lasting) {
    address_ = bytes.data();
  } else {
    hash_ = XXH3_64bits(bytes.data(), bytes.size());
  }
}

void LoadedPart::reload(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& given) {
  const WrittenModel model = writer.write(inputs, given);
  session = Survey(model.onnx.bytes(), model.constants, session.options()).load();
}

Part::Part(const HostGraph& graph, const Group& group, const Settings& settings)
    : settings_(settings), boundary_(graph.boundary(group)), writer_(graph, group, boundary_.outputs) {
  for (const Ort::ConstValueInfo& input : boundary_.inputs) {
    checked_.push_back(has_checked_shape(graph.graph(), input));
    inputs_.push_back(describe(input, checked_.back() ? Detail::Sizes : Detail::Rank));
  }
  for (const Ort::ConstValueInfo& initializer : boundary_.constants) {
    Constant& constant = constants_.emplace_back(Constant::of(initializer));
    constant.lasting = !settings.release_weights && stays_in_place(initializer, constant.value);
  }
  // Once the host has released its constants the group cannot be reloaded, so it must not rely on unchecked
  // shapes.
  if (settings.release_weights) drop_unchecked_shapes();
  try {
    survey();
  } catch (const Error&) {
    if (!drop_unchecked_shapes()) throw;
    survey();
  }
}

bool Part::drop_unchecked_shapes() {
  bool dropped = false;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (checked_[i] || !inputs_[i].shape) continue;
    inputs_[i].shape.reset();
    dropped = true;
  }
  return dropped;
}

void Part::survey() {
  survey_.reset();
  model_ = writer_.write(inputs_, constants_);
  survey_ = std::make_unique<Survey>(model_.onnx.bytes(), model_.constants, settings_.options);
}

LoadedPart Part::load() && {
  const auto load_session = [&] {
    try {
      return std::move(*survey_).load();
    } catch (const Error&) {
      if (!drop_unchecked_shapes()) throw;
      survey();
      return std::move(*survey_).load();
    }
  };
  LoadedPart loaded{load_session(), std::move(writer_), {}};
  check_types(loaded.session.outputs(), boundary_.outputs);
  if (settings_.release_weights) return loaded;
  for (const Constant& constant : constants_) loaded.constants.emplace_back(constant);
  return loaded;
}

}  // namespace blocq::ort
