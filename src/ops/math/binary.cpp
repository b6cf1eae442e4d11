// Operators that broadcast two or more inputs against each other.
#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/math/binary_kernels.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/numbers.h"
#include "ops/support/walk.h"

namespace blocq {
namespace {

using enum BinaryFunction;

enum class Operands : std::uint8_t { Any, Numbers, Integers, Booleans };

Shape broadcast_all(Inputs inputs) {
  Shape shape;
  for (const Tensor& input : inputs) shape = broadcast_shapes(shape, input.shape());
  return shape;
}

class Binary final : public Op {
 public:
  Binary(BinaryFunction function, Operands operands) : function_(function), operands_(operands) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    const DType type = function_ == Pow ? inputs[0] : common_type(inputs);
    for (const DType input : inputs) {
      if (operands_ == Operands::Numbers) require_numeric(input, "each input");
      if (operands_ == Operands::Integers) require_integer(input, "each input");
      if (operands_ == Operands::Booleans) require_type(input, DType::Bool, "each input");
    }
    const bool compares = binary_kernel(function_, type, type).types.output == DType::Bool;
    return {compares ? DType::Bool : type};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override { return {broadcast_all(inputs)}; }

  void run(Inputs inputs, Outputs outputs) const override {
    map_pairs(inputs[0], inputs[1], outputs[0], binary_kernel(function_, inputs[0].type(), inputs[1].type()));
  }

  Traits traits() const override {
    const bool fuses = function_ == Add || function_ == Mul;
    return {.elementwise = Elementwise::AllInputs,
            .in_regions = fuses ? InRegions::IfFused : InRegions::Never};
  }

 private:
  BinaryFunction function_;
  Operands operands_;
};

/// Sum, Mean, Min and Max.
class Variadic final : public Op {
 public:
  Variadic(BinaryFunction function, bool averages) : function_(function), averages_(averages) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    for (const DType input : inputs) (averages_ ? require_floating : require_numeric)(input, "each input");
    return {common_type(inputs)};
  }
  std::vector<Shape> result_shapes(Inputs inputs) const override { return {broadcast_all(inputs)}; }

  void run(Inputs inputs, Outputs outputs) const override {
    if (inputs.size() == 1) return copy_elements(inputs[0], outputs[0]);
    run_in_float(computing_type(outputs[0].type()), inputs, outputs,
                 [this](Inputs operands, Outputs results) { combine(operands, results[0]); });
  }

  Traits traits() const override { return {.elementwise = Elementwise::AllInputs}; }

 private:
  void combine(Inputs inputs, Tensor& output) const {
    const DType type = output.type();
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      map_pairs(i == 1 ? inputs[0] : output, inputs[i], output, binary_kernel(function_, type, type));
    }
    if (!averages_) return;
    const auto count = static_cast<std::int64_t>(inputs.size());
    map_pairs(output, Tensor::view(DType::Int64, {}, &count), output, binary_kernel(Div, type, type));
  }

  BinaryFunction function_;
  bool averages_;
};

class Where final : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_type(inputs[0], DType::Bool, "the condition");
    return {common_type(inputs.subspan(1))};
  }
  std::vector<Shape> result_shapes(Inputs inputs) const override { return {broadcast_all(inputs)}; }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    const auto strides = [&](int input) { return broadcast_strides(inputs[input].shape(), output.rank()); };
    const Walk walk(output.shape(), {strides(0), strides(1), strides(2)});
    with_storage_type(output.type(), [&]<class T>(T) {
      walk.in_parallel(kElementGrain, [&](const Walk::Run& run) {
        select(inputs[0].data<std::uint8_t>() + run.offsets[0], inputs[1].data<T>() + run.offsets[1],
               inputs[2].data<T>() + run.offsets[2], walk.steps(), output.data<T>() + run.index, run.count);
      });
    });
  }

  Traits traits() const override { return {.elementwise = Elementwise::AllInputs}; }

 private:
  /// With masks, since a branch on the condition would often be mispredicted.
  template <class T>
  static void select(const std::uint8_t* condition, const T* x, const T* y, Walk::Offsets steps, T* output,
                     std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      const auto mask = static_cast<T>(T{0} - T{condition[i * steps[0]] != 0});
      output[i] = (x[i * steps[1]] & mask) | (y[i * steps[2]] & ~mask);
    }
  }
};

OpDefinition binary(std::string_view type, BinaryFunction function, Operands operands = Operands::Numbers) {
  return {type, 2, 2, [=](OpReader&) { return std::make_unique<Binary>(function, operands); }};
}

OpDefinition variadic(std::string_view type, BinaryFunction function, bool averages = false) {
  return {type, 1, kVariadic, [=](OpReader&) { return std::make_unique<Variadic>(function, averages); }};
}

std::unique_ptr<Op> make_mod(OpReader& reader) {
  return std::make_unique<Binary>(reader.flag("fmod", false) ? TruncatedMod : FlooredMod, Operands::Numbers);
}

std::unique_ptr<Op> make_shift(OpReader& reader) {
  reader.required<std::string>("direction");
  const bool left = reader.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return std::make_unique<Binary>(left ? ShiftLeft : ShiftRight, Operands::Integers);
}

const OpRegistration kRegistration = {
    binary("Add", Add),
    binary("Sub", Sub),
    binary("Mul", Mul),
    binary("Div", Div),
    binary("Pow", Pow),
    binary("PRelu", PRelu),
    binary("Equal", Equal, Operands::Any),
    binary("Less", Less),
    binary("LessOrEqual", LessOrEqual),
    binary("Greater", Greater),
    binary("GreaterOrEqual", GreaterOrEqual),
    binary("And", BitAnd, Operands::Booleans),
    binary("Or", BitOr, Operands::Booleans),
    binary("Xor", BitXor, Operands::Booleans),
    binary("BitwiseAnd", BitAnd, Operands::Integers),
    binary("BitwiseOr", BitOr, Operands::Integers),
    binary("BitwiseXor", BitXor, Operands::Integers),
    variadic("Sum", Add),
    variadic("Mean", Add, true),
    variadic("Min", Min),
    variadic("Max", Max),
    {"Mod", 2, 2, make_mod},
    {"BitShift", 2, 2, make_shift},
    {"Where", 3, 3, construct<Where>},
};

}  // namespace
}  // namespace blocq
