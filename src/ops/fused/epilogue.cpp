#include "ops/fused/epilogue.h"

#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "ops/fused/spec.h"

// The attribute `steps` names the steps, and `step<i>_...` hold the parameters of each.
namespace blocq {
namespace {

struct ActivationName {
  Activation::Kind kind;
  std::string_view name;
};

using enum Activation::Kind;
constexpr std::array<ActivationName, 11> kActivationNames = {{
    {Clip, "clip"},
    {Linear, "linear"},
    {LeakyRelu, "leaky_relu"},
    {Tanh, "tanh"},
    {Sigmoid, "sigmoid"},
    {Gelu, "gelu"},
    {GeluTanh, "gelu_tanh"},
    {Swish, "swish"},
    {HardSigmoid, "hard_sigmoid"},
    {HardSwish, "hard_swish"},
    {Mish, "mish"},
}};

/// In the order of Combine::Kind.
constexpr std::array<std::string_view, 4> kCombineNames = {"add", "mul", "div", "round_then_add"};

std::string step_prefix(std::size_t index) { return str("step", index, '_'); }

/// Returns the step's name.
std::string_view write_step(const EpilogueStep& step, const std::string& prefix, Attributes& attributes) {
  if (const auto* activation = std::get_if<Activation>(&step)) {
    const Activation defaults;
    if (activation->alpha != defaults.alpha) attributes.set(prefix + "alpha", activation->alpha);
    if (activation->beta != defaults.beta) attributes.set(prefix + "beta", activation->beta);
    return std::ranges::find(kActivationNames, activation->kind, &ActivationName::kind)->name;
  }
  if (const auto* round_trip = std::get_if<RoundTrip>(&step)) {
    write_quantization(attributes, prefix, round_trip->quantization);
    return "round_trip";
  }
  const auto& combine = std::get<Combine>(step);
  write_quantization(attributes, prefix, combine.operand);
  if (combine.keeps_shape) attributes.set(prefix + "keeps_shape", std::int64_t{1});
  return kCombineNames.at(static_cast<std::size_t>(combine.kind));
}

EpilogueStep read_step(const std::string& name, const std::string& prefix, OpReader& reader) {
  if (const auto* kind = std::ranges::find(kCombineNames, name); kind != kCombineNames.end()) {
    return Combine{static_cast<Combine::Kind>(kind - kCombineNames.begin()),
                   read_quantization(reader, prefix), reader.flag(prefix + "keeps_shape", false)};
  }
  if (name == "round_trip") {
    const std::optional<Quantization> quantization = read_quantization(reader, prefix);
    if (!quantization) fail("attribute '", prefix, "type' is missing");
    return RoundTrip{*quantization};
  }
  const auto* found = std::ranges::find(kActivationNames, name, &ActivationName::name);
  if (found == kActivationNames.end()) fail("epilogue step ", quote(name), " is not supported");
  Activation activation{.kind = found->kind};
  activation.alpha = reader.number(prefix + "alpha", activation.alpha);
  activation.beta = reader.number(prefix + "beta", activation.beta);
  return activation;
}

std::optional<LookupTable> read_table(OpReader& reader, const std::string& prefix) {
  const auto* entries = reader.find<Tensor>(prefix + "table");
  if (!entries) return std::nullopt;
  LookupTable table{.result_type = entries->type()};
  if (!is_8bit(entries->type()) || entries->byte_size() != table.bytes.size()) {
    fail("attribute 'table' must hold 256 8-bit integers, but is ", entries->type(), ' ', entries->shape());
  }
  std::memcpy(table.bytes.data(), entries->data(), table.bytes.size());
  return table;
}

}  // namespace

std::size_t Epilogue::operand_count() const {
  return std::ranges::count_if(
      steps, [](const EpilogueStep& step) { return std::holds_alternative<Combine>(step); });
}

Epilogue Epilogue::read(OpReader& reader, const std::string& prefix) {
  Epilogue epilogue;
  if (const auto* names = reader.find<Strings>(prefix + "steps")) {
    for (const std::string& name : *names) {
      epilogue.steps.push_back(read_step(name, prefix + step_prefix(epilogue.steps.size()), reader));
    }
  }
  if (epilogue.operand_count() > kMostOperands)
    fail("its epilogue has more than ", kMostOperands, " operands");
  epilogue.output = read_quantization(reader, prefix + "output_");
  epilogue.table = read_table(reader, prefix);
  if (epilogue.table && !epilogue.output) fail("attribute 'table' needs a quantized output");
  return epilogue;
}

void Epilogue::write(Attributes& attributes, const std::string& prefix) const {
  Strings names;
  for (const EpilogueStep& step : steps)
    names.emplace_back(write_step(step, prefix + step_prefix(names.size()), attributes));
  if (!names.empty()) attributes.set(prefix + "steps", std::move(names));
  write_quantization(attributes, prefix + "output_", output);
  if (table) {
    attributes.set(prefix + "table", copy_to_tensor(table->result_type, {std::ssize(table->bytes)},
                                                    table->bytes.data(), table->bytes.size()));
  }
}

}  // namespace blocq
