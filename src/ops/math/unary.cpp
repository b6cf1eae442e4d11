// Mathematical functions and tests of one input.
#include "ops/math/unary.h"

#include <cmath>

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/math/binary_kernels.h"
#include "ops/support/checks.h"
#include "ops/support/numbers.h"

namespace blocq {
namespace {

template <class From, class To, class Function>
void map_scalars(const Tensor& input, Tensor& output, Function function) {
  map_elements(input, output, {dtype_of<From>(), dtype_of<To>()},
               [&](const void* x, void* y, std::int64_t count) {
                 for (std::int64_t i = 0; i < count; ++i)
                   static_cast<To*>(y)[i] = function(static_cast<const From*>(x)[i]);
               });
}

class Unary final : public Op {
 public:
  explicit Unary(const UnaryFunction& function) : function_(function) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    (function_.integer || function_.takes_integers ? require_numeric : require_floating)(inputs[0],
                                                                                         "the input");
    return {inputs[0]};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const UnaryFunction& f = function_;
    const DType type = widened_type(inputs[0].type());
    if (type == DType::Float32 && (f.vector || f.activation || f.elu)) {
      map_elements(inputs[0], outputs[0], {type, type}, [&](const void* from, void* to, std::int64_t count) {
        const auto* x = static_cast<const float*>(from);
        if (f.vector) simd::unary(*f.vector, x, static_cast<float*>(to), count);
        if (f.elu) simd::elu(f.elu(f.alpha, f.beta), x, static_cast<float*>(to), count);
        if (f.activation) simd::activate({*f.activation, f.alpha, f.beta}, x, static_cast<float*>(to), count);
      });
    } else if (is_integer(type) && f.integer) {
      map_scalars<std::int64_t, std::int64_t>(
          inputs[0], outputs[0], [&](std::int64_t x) { return f.integer(x, type == DType::Int64); });
    } else {
      map_scalars<double, double>(inputs[0], outputs[0],
                                  [&](double x) { return f.exact(x, f.alpha, f.beta); });
    }
  }

  Traits traits() const override {
    // Sin and Cos may join a region, because a decoder computes its rotary tables between a small MatMul
    // and its layers.
    const bool is_of_angle = function_.vector == simd::Unary::Sin || function_.vector == simd::Unary::Cos;
    return {.elementwise = Elementwise::AllInputs,
            .in_regions = function_.activation ? InRegions::IfFused
                          : is_of_angle        ? InRegions::AsItIs
                                               : InRegions::Never,
            .ignores_order = true};
  }

 private:
  UnaryFunction function_;
};

/// Not and BitwiseNot.
class Complement final : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    if (is("Not")) {
      require_type(inputs[0], DType::Bool);
    } else {
      require_integer(inputs[0]);
    }
    return {inputs[0]};
  }
  void run(Inputs inputs, Outputs outputs) const override {
    const DType type = inputs[0].type();
    const std::int64_t ones = type == DType::Bool ? 1 : -1;
    map_pairs(inputs[0], Tensor::view(DType::Int64, {}, &ones), outputs[0],
              binary_kernel(BinaryFunction::BitXor, type, type));
  }

  Traits traits() const override { return {.elementwise = Elementwise::AllInputs, .ignores_order = true}; }
};

/// IsNaN and IsInf.
class Classify final : public Op {
 public:
  explicit Classify(OpReader& reader)
      : nan_(reader.type() == "IsNaN"),
        negative_(!nan_ && reader.flag("detect_negative", true)),
        positive_(!nan_ && reader.flag("detect_positive", true)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    return {DType::Bool};
  }
  void run(Inputs inputs, Outputs outputs) const override {
    map_scalars<double, bool>(inputs[0], outputs[0], [this](double x) {
      if (std::isinf(x)) return x < 0 ? negative_ : positive_;
      return nan_ && std::isnan(x);
    });
  }

  Traits traits() const override { return {.elementwise = Elementwise::AllInputs, .ignores_order = true}; }

 private:
  bool nan_;
  bool negative_;
  bool positive_;
};

OpDefinition unary(std::string_view type, const UnaryFunction& function) {
  return {type, 1, 1, [=](OpReader&) { return make_unary(function); }};
}

template <double (*Function)(double)>
double plain(double x, double /*alpha*/, double /*beta*/) {
  return Function(x);
}

double negative(double x) { return -x; }
double reciprocal(double x) { return 1 / x; }
double sign(double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1, x); }

std::int64_t integer_negative(std::int64_t x, bool /*is_signed*/) { return Minus()(std::int64_t{0}, x); }
std::int64_t integer_abs(std::int64_t x, bool is_signed) {
  return is_signed && x < 0 ? integer_negative(x, true) : x;
}

const OpRegistration kRegistration = {
    unary("Abs", {.exact = plain<fabs>, .vector = simd::Unary::Abs, .integer = integer_abs}),
    unary("Neg", {.exact = plain<negative>, .vector = simd::Unary::Neg, .integer = integer_negative}),
    unary("Sign", {.exact = plain<sign>, .takes_integers = true}),
    unary("Floor", {plain<floor>, simd::Unary::Floor}),
    unary("Ceil", {plain<ceil>, simd::Unary::Ceil}),
    unary("Round", {plain<rint>, simd::Unary::Round}),
    unary("Sqrt", {plain<sqrt>, simd::Unary::Sqrt}),
    unary("Reciprocal", {plain<reciprocal>, simd::Unary::Reciprocal}),
    unary("Exp", {plain<exp>, simd::Unary::Exp}),
    unary("Log", {plain<log>, simd::Unary::Log}),
    unary("Erf", {.exact = plain<erf>, .vector = simd::Unary::Erf, .takes_integers = true}),
    unary("Sin", {plain<sin>, simd::Unary::Sin}),
    unary("Cos", {plain<cos>, simd::Unary::Cos}),
    unary("Tan", {plain<tan>}),
    unary("Asin", {plain<asin>}),
    unary("Acos", {plain<acos>}),
    unary("Atan", {plain<atan>}),
    unary("Sinh", {plain<sinh>}),
    unary("Cosh", {plain<cosh>}),
    unary("Tanh", {.exact = plain<tanh>, .activation = Activation::Kind::Tanh}),
    unary("Asinh", {plain<asinh>}),
    unary("Acosh", {plain<acosh>}),
    unary("Atanh", {plain<atanh>}),
    {"Not", 1, 1, construct<Complement>},
    {"BitwiseNot", 1, 1, construct<Complement>},
    {"IsNaN", 1, 1, construct<Classify>},
    {"IsInf", 1, 1, construct<Classify>},
};

}  // namespace

std::unique_ptr<Op> make_unary(const UnaryFunction& function) { return std::make_unique<Unary>(function); }

}  // namespace blocq
