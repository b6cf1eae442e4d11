#include "runtime/compare/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/support/cast.h"

namespace blocq {
namespace {

constexpr double kFloatTolerance = 1e-5;

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : std::numeric_limits<double>::infinity();
}

std::vector<double> distances(const Tensor& a, const Tensor& b) {
  const Tensor wide_a = cast(a, DType::Float64);
  const Tensor wide_b = cast(b, DType::Float64);
  std::vector<double> result(a.size());
  std::ranges::transform(wide_a.elements<double>(), wide_b.elements<double>(), result.begin(), distance);
  return result;
}

/// What a difference is counted in: one step, or a float tensor's largest finite magnitude.
double unit_of(const Tensor& expected) {
  if (!is_floating(expected.type())) return 1;
  const Tensor wide = cast(expected, DType::Float64);
  double largest = 0;
  for (const double value : wide.elements<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest > 0 ? largest : 1;
}

/// One copy of the epilogue for each inner rounding, with that rounding off by one quantization step in
/// `direction`.
std::vector<Epilogue> slipped(const Epilogue& epilogue, int direction) {
  std::vector<Epilogue> variants;
  // Rounding before the step is added keeps a tie from moving by two.
  const auto slip_before = [&](std::ptrdiff_t position, const Quantization& quantization) {
    std::vector<EpilogueStep>& steps = variants.emplace_back(epilogue).steps;
    steps.insert(
        steps.begin() + position,
        {RoundTrip{quantization}, Activation{.beta = static_cast<float>(direction) * quantization.scale}});
  };
  for (std::ptrdiff_t i = 0; i < std::ssize(epilogue.steps); ++i) {
    if (const auto* rounding = std::get_if<RoundTrip>(&epilogue.steps[i]))
      slip_before(i, rounding->quantization);
  }
  if (epilogue.table && epilogue.output) slip_before(std::ssize(epilogue.steps), *epilogue.output);
  return variants;
}

template <class Fused>
void add_variants(const Op& op, int direction, std::vector<OpPtr>& variants) {
  const auto* fused = dynamic_cast<const Fused*>(&op);
  if (!fused) return;
  if constexpr (std::is_same_v<Fused, Contraction>) {
    for (const Epilogue& epilogue : slipped(fused->common().epilogue, direction)) {
      variants.push_back(fused->with({epilogue, false, fused->common().packing}));
    }
  } else {
    auto params = fused->params();
    for (const Epilogue& epilogue : slipped(fused->params().epilogue, direction)) {
      params.epilogue = epilogue;
      variants.push_back(std::make_shared<Fused>(params));
    }
  }
}

/// A rounding inside a fused op may be one step off too, and later operations may magnify that. Subtracts
/// from each gap the difference that such errors can cause.
void discount_inner_roundings(const Op& op, Inputs inputs, std::size_t output, const Tensor& expected,
                              std::vector<double>& gaps) {
  std::vector<OpPtr> variants;
  for (const int direction : {-1, 1}) {
    add_variants<Contraction>(op, direction, variants);
    add_variants<FusedPointwise>(op, direction, variants);
    add_variants<FusedPool>(op, direction, variants);
  }
  const std::size_t roundings = variants.size() / 2;
  for (std::size_t rounding = 0; rounding < roundings; ++rounding) {
    const std::vector<double> down = distances(variants[rounding]->evaluate(inputs)[output], expected);
    const std::vector<double> up =
        distances(variants[roundings + rounding]->evaluate(inputs)[output], expected);
    for (std::size_t i = 0; i < gaps.size(); ++i) gaps[i] -= std::max(down[i], up[i]);
  }
}

}  // namespace

void measure_difference(const Op& op, Inputs inputs, const std::vector<Tensor>& expected,
                        const std::vector<Tensor>& actual, LayerComparison& layer) {
  layer.output_type = expected[0].type();
  for (std::size_t output = 0; output < expected.size(); ++output) {
    const Tensor& wanted = expected[output];
    if (actual[output].type() != wanted.type() || actual[output].shape() != wanted.shape()) {
      fail("its kernel gives ", actual[output].type(), ' ', actual[output].shape(),
           ", but the fallback gives ", wanted.type(), ' ', wanted.shape());
    }
    if (wanted.size() == 0) continue;
    std::vector<double> gaps = distances(actual[output], wanted);
    const double unit = unit_of(wanted);
    const double allowed = is_floating(wanted.type()) ? kFloatTolerance * unit
                           : is_8bit(wanted.type())   ? 1
                                                      : 0;
    const auto is_allowed = [&](double gap) { return gap <= allowed; };
    layer.elements += wanted.size();
    layer.differing += wanted.size() - std::ranges::count(gaps, 0.0);
    layer.largest_difference = std::max(layer.largest_difference, std::ranges::max(gaps) / unit);
    if (std::ranges::all_of(gaps, is_allowed)) continue;
    discount_inner_roundings(op, inputs, output, wanted, gaps);
    layer.within_contract = layer.within_contract && std::ranges::all_of(gaps, is_allowed);
  }
}

}  // namespace blocq
