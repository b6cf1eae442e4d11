#include "ir/registry.h"

#include <algorithm>
#include <map>

namespace blocq {
namespace {

using Registry = std::map<std::pair<std::string_view, std::string_view>, OpDefinition>;

Registry& registry() {
  static Registry definitions;
  return definitions;
}

}  // namespace

std::int64_t OpReader::integer(std::string_view name, std::int64_t otherwise) {
  ignore(name);
  return spec_.attributes.get(name, otherwise);
}

float OpReader::number(std::string_view name, float otherwise) {
  ignore(name);
  return spec_.attributes.get(name, otherwise);
}

Ints OpReader::integers(std::string_view name, const Ints& otherwise) {
  ignore(name);
  return spec_.attributes.get(name, otherwise);
}

std::size_t OpReader::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const auto* value = find<std::string>(name);
  if (!value) return 0;
  const auto* found = std::ranges::find(choices, *value);
  if (found != choices.end()) return found - choices.begin();
  std::string listed;
  for (const std::string_view option : choices) listed += str(listed.empty() ? "" : ", ", option);
  fail("attribute ", quote(name), " is ", quote(*value), ", which is not supported; the choices are ",
       listed);
}

void OpReader::ignore(std::string_view name) {
  if (spec_.attributes.has(name)) read_.emplace_back(name);
}

void OpReader::check_all_read() const {
  for (const auto& [name, value] : spec_.attributes.entries()) {
    if (std::ranges::find(read_, name) == read_.end()) fail("attribute ", quote(name), " is not supported");
  }
}

OpRegistration::OpRegistration(std::initializer_list<OpDefinition> definitions) {
  for (const OpDefinition& definition : definitions)
    registry()[{definition.domain, definition.type}] = definition;
}

const OpDefinition* find_op(std::string_view domain, std::string_view type) {
  const auto found = registry().find({domain, type});
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<const OpDefinition*> all_ops() {
  std::vector<const OpDefinition*> definitions;
  for (const auto& [key, definition] : registry()) definitions.push_back(&definition);
  return definitions;
}

OpPtr make_op(OpSpec spec) {
  const OpDefinition* definition = find_op(spec.domain, spec.type);
  if (!definition) {
    fail("operator ", quote(spec.domain.empty() ? spec.type : str(spec.domain, '.', spec.type)),
         " is not supported");
  }
  if (spec.output_count == 0) fail("it has no outputs");
  if (spec.output_count > definition->max_outputs) {
    fail("it has ", spec.output_count, " outputs, but at most ", definition->max_outputs, " are supported");
  }
  OpReader reader(spec);
  std::unique_ptr<Op> op = definition->make(reader);
  reader.check_all_read();
  op->spec_ = std::move(spec);
  return op;
}

OpPtr make_op(std::string_view type, Attributes attributes, std::size_t output_count) {
  return make_op({"", std::string(type), kRewriteOpset, std::move(attributes), output_count});
}

std::vector<DType> checked_result_types(const Op& op, InputTypes inputs) {
  if (const OpDefinition* definition = find_op(op.spec().domain, op.spec().type)) {
    if (inputs.size() > definition->max_inputs) {
      fail("it has ", inputs.size(), " inputs, but takes at most ", definition->max_inputs);
    }
    for (std::size_t i = 0; i < definition->min_inputs; ++i) {
      if (i >= inputs.size() || inputs[i] == DType::Undefined) fail("input ", i, " is required but missing");
    }
  }
  std::vector<DType> types = op.result_types(inputs);
  if (types.size() < op.spec().output_count) {
    fail("it has ", op.spec().output_count, " outputs, but yields only ", types.size());
  }
  types.resize(op.spec().output_count);
  return types;
}

}  // namespace blocq
