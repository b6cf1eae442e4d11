#include "runtime/x86/select.h"

#include <hwy/targets.h>

#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "runtime/x86/cost.h"
#include "runtime/x86/depthwise.h"
#include "runtime/x86/depthwise_3x3.h"
#include "runtime/x86/direct.h"
#include "runtime/x86/direct_weights.h"
#include "runtime/x86/winograd.h"

namespace blocq::x86 {
namespace {

// Below AVX2, and with AVX-VNNI or AMX, oneDNN does all the arithmetic.
std::optional<VectorSet> vector_set_for(const Target& target) {
  // Asking Highway is slow and resets its dispatch, and the cap is settled before the first model gets here.
  static const std::int64_t supported = hwy::SupportedTargets();
  if (target.isa == Isa::Avx512CoreVnni && (supported & HWY_AVX3_DL) != 0) return VectorSet::Avx512Vnni;
  if ((target.isa == Isa::Avx2 || target.isa == Isa::Avx512Core) && (supported & HWY_AVX2) != 0)
    return VectorSet::Avx2;
  return std::nullopt;
}

bool takes(const Contraction& op) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  return conv ? !conv->params().transposed : dynamic_cast<const FusedDense*>(&op) != nullptr;
}

double direct_cycles(const Layer& layer, Arithmetic arithmetic, double extra_steps = 0) {
  const Runs runs(layer, arithmetic);
  const std::int64_t panels = layer.groups * divide_up(layer.group_outputs(), kPanelColumns);
  const std::int64_t steps = panels * runs.count * runs.steps;
  const auto rows = static_cast<double>(layer.rows());
  const double products = rows * static_cast<double>(steps) * cost::step_cycles(layer.set, arithmetic);
  const double widening =
      arithmetic == Arithmetic::Widened
          ? static_cast<double>(layer.batch * layer.volume.input_pixels() * layer.inputs) / 8
          : 0;
  const double bounding =
      cost::bounding_cycles(arithmetic, layer.rows(), layer.groups * runs.count * runs.steps);
  return cost::overlapped(products, cost::fetch_cycles(steps * kPanelStepBytes)) *
             (1 + cost::kExtraStep * extra_steps) +
         widening + bounding + rows * static_cast<double>(panels) * cost::finish_cycles(layer.set);
}

// Over two panels or one burst, even the best data saves no more than copying it costs.
bool suits_bounding(const Layer& layer) {
  const Runs runs(layer, Arithmetic::BoundedPairs);
  return runs.elements % kBurstBytes == 0 && runs.count * runs.elements > kBurstBytes &&
         layer.group_outputs() > 2 * kPanelColumns;
}

std::pair<double, Arithmetic> cheapest_direct(const Layer& layer) {
  const auto option = [&](Arithmetic arithmetic, double extra_steps = 0) {
    return std::pair(direct_cycles(layer, arithmetic, extra_steps), arithmetic);
  };
  if (layer.set == VectorSet::Avx512Vnni) return option(Arithmetic::Quads);
  std::pair best = option(Arithmetic::Widened);
  if (suits_bounding(layer)) best = std::min(best, option(Arithmetic::BoundedPairs));
  // Counting outliers reads all the weights, so it is done only if it can matter.
  if (option(Arithmetic::SplitPairs) < best)
    best = std::min(best, option(Arithmetic::SplitPairs, outlier_share(layer)));
  return best;
}

std::unique_ptr<Step> cheapest_step(const Layer& layer) {
  const auto [direct, arithmetic] = cheapest_direct(layer);
  if (suits_winograd(layer)) {
    std::array<std::pair<double, int>, 2> tilings = {
        {{winograd_cycles(layer, layer.set, 4), 4}, {winograd_cycles(layer, layer.set, 2), 2}}};
    std::ranges::sort(tilings);
    for (const auto& [cycles, tile] : tilings) {
      if (cycles >= direct) break;
      if (std::unique_ptr<Step> step = make_winograd_step(layer, tile)) return step;
    }
  }
  return make_direct_step(layer, arithmetic);
}

}  // namespace

std::unique_ptr<Step> make_contraction_step(const StepRequest& request) {
  const auto& op = dynamic_cast<const Contraction&>(*request.op);
  const std::optional<VectorSet> set = vector_set_for(request.target);
  if (!set || !takes(op) || request.inputs[kData].type != DType::UInt8 ||
      request.inputs[kWeight].type != DType::Int8)
    return nullptr;
  const Layer layer(request, op, *set);
  if (suits_depthwise(layer)) {
    std::unique_ptr<Step> step = make_depthwise_3x3_step(layer);
    return step ? std::move(step) : make_depthwise_step(layer);
  }
  // A group of one would leave each panel nearly empty, and oneDNN has a kernel for the other depthwise
  // convs.
  if (layer.groups > 1 && layer.group_inputs() == 1 && layer.group_outputs() == 1) return nullptr;
  return cheapest_step(layer);
}

std::optional<Layout> weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape,
                                    const Target& target) {
  if (!vector_set_for(target) || !takes(op) || !is_8bit(weight_type)) return std::nullopt;
  const std::size_t rank = logical_shape.size();
  const std::string axes = rank == 2 ? std::string(kDenseAxes) : conv_axes(rank - 2);
  const bool depthwise = rank > 2 && logical_shape[1] == 1;
  return Layout::parse(blocked_layout(rank, depthwise ? "16o" : "16o4i"), axes);
}

}  // namespace blocq::x86
