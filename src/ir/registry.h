#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "ir/op.h"

namespace blocq {

inline constexpr std::string_view kOnnxDomain = "";  // NOLINT(readability-redundant-string-init)
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kBlocqDomain = "blocq";
/// The opset whose meaning passes use when they make an ONNX operator.
inline constexpr int kRewriteOpset = 21;

/// Hands an operator its attributes and notes which it read: make_op() refuses one that nothing read.
class OpReader {
 public:
  explicit OpReader(const OpSpec& spec) : spec_(spec) {}

  const std::string& type() const { return spec_.type; }
  int opset() const { return spec_.opset; }
  std::size_t output_count() const { return spec_.output_count; }

  template <class T>
  const T* find(std::string_view name) {
    ignore(name);
    return spec_.attributes.find<T>(name);
  }
  template <class T>
  const T& required(std::string_view name) {
    const T* value = find<T>(name);
    if (!value) fail("attribute ", quote(name), " is missing");
    return *value;
  }
  std::int64_t integer(std::string_view name, std::int64_t otherwise);
  bool flag(std::string_view name, bool otherwise) { return integer(name, otherwise ? 1 : 0) != 0; }
  float number(std::string_view name, float otherwise);
  Ints integers(std::string_view name, const Ints& otherwise = {});
  /// The position of a string attribute among `choices`, of which the first is the default.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// For an attribute that cannot change the result.
  void ignore(std::string_view name);

  void check_all_read() const;

 private:
  const OpSpec& spec_;
  Strings read_;
};

inline constexpr std::size_t kVariadic = std::numeric_limits<std::size_t>::max();

struct OpDefinition {
  std::string_view type;
  /// The first `min_inputs` must be present.
  std::size_t min_inputs = 1;
  std::size_t max_inputs = 1;
  std::function<std::unique_ptr<Op>(OpReader&)> make;
  std::size_t max_outputs = 1;
  std::string_view domain = kOnnxDomain;
};

/// The usual OpDefinition::make.
template <class T>
std::unique_ptr<Op> construct(OpReader& reader) {
  if constexpr (std::is_constructible_v<T, OpReader&>) {
    return std::make_unique<T>(reader);
  } else {
    return std::make_unique<T>();
  }
}

/// One object of this type at namespace scope registers a file's operators.
struct OpRegistration {
  OpRegistration(std::initializer_list<OpDefinition> definitions);
};

/// Null if there is no such operator.
const OpDefinition* find_op(std::string_view domain, std::string_view type);
std::vector<const OpDefinition*> all_ops();

OpPtr make_op(OpSpec spec);
/// An ONNX operator as of kRewriteOpset.
OpPtr make_op(std::string_view type, Attributes attributes = {}, std::size_t output_count = 1);

/// Checks the number and presence of inputs, then applies the operator's type rule.
std::vector<DType> checked_result_types(const Op& op, InputTypes inputs);

}  // namespace blocq
