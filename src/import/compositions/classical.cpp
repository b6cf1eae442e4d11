// The operators of ai.onnx.ml that scale, select and weigh numeric features.
#include <algorithm>
#include <array>
#include <cmath>

#include "import/compositions/call.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

using Call = CompositionCall;

constexpr std::string_view kDomain = "ai.onnx.ml";

template <class T>
ValueId vector_of(Call& call, const std::vector<T>& values) {
  return call.emit.constant(make_tensor({std::ssize(values)}, values));
}

ValueId floats(Call& call, std::size_t index = 0) {
  require_numeric(call.emit.graph().type_of(call.input(index)));
  return call.converted(call.input(index), DType::Float32);
}

/// A vector becomes a matrix of one row, and other tensors stay as they are.
ValueId with_batch(Call& call, ValueId value) {
  return call.emit.add("Expand", {value, call.emit.integers({1, 1})});
}

/// The input as a float32 matrix with a row for each sample.
ValueId samples(Call& call, std::size_t index = 0) {
  return call.emit.add("Flatten", {with_batch(call, floats(call, index))});
}

void refuse_strings(Call& call, std::string_view attribute) {
  const auto* strings = call.reader.find<Strings>(attribute);
  if (strings && !strings->empty()) fail("attribute ", quote(attribute), " is not supported: it has strings");
}

ValueIds scaler(Call& call) {
  const ValueId offset = vector_of(call, call.reader.required<Floats>("offset"));
  const ValueId scale = vector_of(call, call.reader.required<Floats>("scale"));
  return {call.emit.add("Mul", {call.emit.add("Sub", {floats(call), offset}), scale})};
}

ValueIds normalizer(Call& call) {
  constexpr std::array<std::string_view, 3> kReductions = {"ReduceMax", "ReduceL1", "ReduceL2"};
  Emitter& emit = call.emit;
  const ValueId data = floats(call);
  const ValueId norm =
      emit.add(kReductions.at(call.reader.choice("norm", {"MAX", "L1", "L2"})), {data, emit.integers({-1})});
  const ValueId is_zero = emit.add("Equal", {norm, emit.number(0, norm)});
  return {emit.add("Div", {data, emit.add("Where", {is_zero, emit.number(1, norm), norm})})};
}

ValueIds binarizer(Call& call) {
  const DType type = call.emit.graph().type_of(call.input(0));
  const ValueId data = type == DType::Float64 ? call.input(0) : floats(call);
  const ValueId threshold = call.emit.number(call.reader.number("threshold", 0), data);
  return {call.emit.cast(call.emit.add("Greater", {data, threshold}), type)};
}

ValueIds imputer(Call& call) {
  Emitter& emit = call.emit;
  const ValueId data = call.input(0);
  const DType type = emit.graph().type_of(data);
  const float replaced_float = call.reader.number("replaced_value_float", 0);
  const std::int64_t replaced_integer = call.reader.integer("replaced_value_int64", 0);
  const bool floating = is_floating(type);
  call.reader.ignore(floating ? "imputed_value_int64s" : "imputed_value_floats");
  const ValueId imputed = floating ? vector_of(call, call.reader.required<Floats>("imputed_value_floats"))
                                   : vector_of(call, call.reader.required<Ints>("imputed_value_int64s"));
  const ValueId replaced =
      emit.constant(floating ? make_scalar(replaced_float) : make_scalar(replaced_integer));
  const ValueId missing = floating && std::isnan(replaced_float)
                              ? emit.add("IsNaN", {data})
                              : emit.add("Equal", {data, call.converted(replaced, type)});
  return {emit.add("Where", {missing, call.converted(imputed, type), data})};
}

ValueIds array_feature_extractor(Call& call) {
  const ValueId indices = call.emit.add("Reshape", {call.input(1), call.emit.integers({-1})});
  return {call.emit.add("Gather", {with_batch(call, call.input(0)), indices}, {{"axis", -1}})};
}

// Each input is cut, or padded with zeros, to its width.
ValueIds feature_vectorizer(Call& call) {
  Emitter& emit = call.emit;
  const Ints& widths = call.reader.required<Ints>("inputdimensions");
  if (widths.size() != call.inputs.size() || widths.empty() || std::ranges::min(widths) < 0)
    fail("attribute 'inputdimensions' is ", widths, ", but must have a width for each input");
  ValueIds parts;
  for (const std::int64_t width : widths) {
    const ValueId rows = samples(call, parts.size());
    const ValueId lacking = emit.add("Sub", {emit.integers({width}), emit.size_of_axis(rows, 1)});
    const ValueId pads = emit.add("Concat", {emit.integers({0, 0, 0}), lacking}, {{"axis", 0}});
    parts.push_back(emit.add("Pad", {rows, pads}));
  }
  return {emit.add("Concat", parts, {{"axis", 1}})};
}

ValueIds one_hot_encoder(Call& call) {
  refuse_strings(call, "cats_strings");
  Emitter& emit = call.emit;
  const Ints& categories = call.reader.required<Ints>("cats_int64s");
  const ValueId last = emit.integers({-1});
  const ValueId values = emit.add("Unsqueeze", {call.converted(call.input(0), DType::Int64), last});
  const ValueId hits = emit.cast(emit.add("Equal", {values, emit.integers(categories)}), DType::Float32);
  if (call.reader.flag("zeros", true)) return {hits};
  // An unknown category must be an error, so it gets index 1 in a Gather from a one-element tensor.
  const ValueId known = emit.add("ReduceMax", {hits, last});
  const ValueId index = emit.cast(emit.add("Sub", {emit.number(1, known), known}), DType::Int64);
  return {emit.add("Mul", {hits, emit.add("Gather", {vector_of(call, Floats{1}), index})})};
}

ValueId linear_scores(Call& call, std::int64_t count) {
  const auto& coefficients = call.reader.required<Floats>("coefficients");
  if (count < 1 || coefficients.empty() || std::ssize(coefficients) % count != 0)
    fail("its ", coefficients.size(), " coefficients do not divide among ", count, " scores");
  const ValueId weight =
      call.emit.constant(make_tensor({count, std::ssize(coefficients) / count}, coefficients));
  const auto* intercepts = call.reader.find<Floats>("intercepts");
  const ValueId bias = intercepts && !intercepts->empty() ? vector_of(call, *intercepts) : kNoValue;
  return call.emit.add("Gemm", {samples(call), weight, bias}, {{"transB", 1}});
}

enum class Transform : std::uint8_t { None, Softmax, Logistic };

Transform read_transform(Call& call) {
  return static_cast<Transform>(call.reader.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"}));
}

ValueId transformed(Call& call, ValueId scores, Transform transform) {
  if (transform == Transform::None) return scores;
  return call.emit.add(transform == Transform::Softmax ? "Softmax" : "Sigmoid", {scores});
}

ValueIds linear_regressor(Call& call) {
  const std::int64_t targets = call.reader.integer("targets", 1);
  const Transform transform = read_transform(call);
  // ONNX Runtime leaves a single target as it is.
  return {transformed(call, linear_scores(call, targets), targets == 1 ? Transform::None : transform)};
}

ValueIds linear_classifier(Call& call) {
  refuse_strings(call, "classlabels_strings");
  call.reader.ignore("multi_class");
  Emitter& emit = call.emit;
  const Transform transform = read_transform(call);
  const Ints& labels = call.reader.required<Ints>("classlabels_ints");
  const std::int64_t count = std::ssize(call.reader.required<Floats>("intercepts"));
  if (std::ssize(labels) != std::max<std::int64_t>(count, 2))
    fail("it has ", labels.size(), " labels for ", count, " scores");
  const ValueId scores = linear_scores(call, count);
  const auto label_of = [&](ValueId rivals) {
    const ValueId best = emit.add("ArgMax", {rivals}, {{"axis", 1}, {"keepdims", 0}});
    return emit.add("Gather", {emit.integers(labels), best});
  };
  if (count > 1) return {label_of(scores), transformed(call, scores, transform)};

  // With one score for two classes, a positive score picks the second class. The first class scores 1 minus
  // the second.
  const auto beside = [&](ValueId left, ValueId right) {
    return emit.add("Concat", {left, right}, {{"axis", 1}});
  };
  const ValueId second = transform == Transform::Logistic ? transformed(call, scores, transform) : scores;
  return {label_of(beside(emit.add("Neg", {scores}), scores)),
          beside(emit.add("Sub", {emit.number(1, second), second}), second)};
}

const CompositionRegistration kRegistration = {
    {"ArrayFeatureExtractor", 2, array_feature_extractor, kDomain},
    {"Binarizer", 1, binarizer, kDomain},
    {"FeatureVectorizer", kVariadic, feature_vectorizer, kDomain},
    {"Imputer", 1, imputer, kDomain},
    {"LinearClassifier", 1, linear_classifier, kDomain},
    {"LinearRegressor", 1, linear_regressor, kDomain},
    {"Normalizer", 1, normalizer, kDomain},
    {"OneHotEncoder", 1, one_hot_encoder, kDomain},
    {"Scaler", 1, scaler, kDomain},
};

}  // namespace
}  // namespace blocq
