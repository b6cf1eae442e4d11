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
  return combine.kind == Combine::Kind::Add ? "add" : "mul";
}

EpilogueStep read_step(const std::string& name, const std::string& prefix, OpReader& reader) {
  if (name == "add" || name == "mul") {
    return Combine{name == "add" ? Combine::Kind::Add : Combine::Kind::Mul,
                   read_quantization(reader, prefix)};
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

std::optional<LookupTable> read_table(OpReader& reader) {
  const auto* entries = reader.find<Tensor>("table");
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

Epilogue Epilogue::read(OpReader& reader) {
  Epilogue epilogue;
  if (const auto* names = reader.find<Strings>("steps")) {
    for (const std::string& name : *names) {
      epilogue.steps.push_back(read_step(name, step_prefix(epilogue.steps.size()), reader));
    }
  }
  epilogue.output = read_quantization(reader, "output_");
  epilogue.table = read_table(reader);
  if (epilogue.table && !epilogue.output) fail("attribute 'table' needs a quantized output");
  return epilogue;
}

void Epilogue::write(Attributes& attributes) const {
  Strings names;
  for (const EpilogueStep& step : steps)
    names.emplace_back(write_step(step, step_prefix(names.size()), attributes));
  if (!names.empty()) attributes.set("steps", std::move(names));
  write_quantization(attributes, "output_", output);
  if (table) {
    attributes.set("table", copy_to_tensor(table->result_type, {std::ssize(table->bytes)},
                                           table->bytes.data(), table->bytes.size()));
  }
}

}  // namespace blocq
