#include "runtime/kernels/direct/direct_weights.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "runtime/kernels/direct/runs.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kPanelsWorthAThread = 2;

// From [outputs, inputs, taps] to rows of whole steps, each group's padded to whole panels.
template <class T>
Tensor as_matrix(const Layer& layer, const Tensor& weight, const Runs& runs) {
  const std::int64_t run_length = runs.steps * kStepBytes / std::int64_t{sizeof(T)};
  const std::int64_t group_rows = round_up(layer.group_outputs(), kPanelColumns);
  const std::int64_t inputs = layer.group_inputs();
  const std::int64_t taps = layer.volume.taps();
  Tensor matrix = Tensor::zeros(weight.type(), {layer.groups * group_rows, runs.count * run_length});
  parallel_for(layer.outputs, kPanelsWorthAThread * kPanelColumns, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t output = begin; output < end; ++output) {
      const std::int64_t row = output / layer.group_outputs() * group_rows + output % layer.group_outputs();
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const T* from = weight.data<T>() + output * inputs * taps + tap;
        T* to = matrix.data<T>() + (row * runs.count + tap / runs.taps_per_run) * run_length +
                tap % runs.taps_per_run * inputs;
        for (std::int64_t input = 0; input < inputs; ++input) to[input] = from[input * taps];
      }
    }
  });
  return matrix;
}

DirectWeights panels_of(const Layer& layer, Arithmetic arithmetic) {
  const Runs runs(layer, arithmetic);
  const bool widened = arithmetic == Arithmetic::Widened;
  DirectWeights weights{.layout = layer.blocked_layout(widened ? "16o2i" : "16o4i"),
                        .panel_stride = runs.count * runs.steps * kPanelStepBytes,
                        .panels_per_group = divide_up(layer.group_outputs(), kPanelColumns)};
  const std::optional<Packing>& packing = layer.weight().packing();
  const std::string stored_layout = packing && !widened ? packing->layout.text() : "";
  const bool same_padding = (runs.taps_per_run == 1 || layer.group_inputs() % kStepBytes == 0) &&
                            (layer.groups == 1 || layer.group_outputs() % kPanelColumns == 0);
  if (same_padding && stored_layout == weights.layout) {
    weights.panels = layer.weight().stored();
  } else if (stored_layout == "CN16n4c") {
    weights.panels = layer.weight().stored();
    weights.layout = stored_layout;
    weights.panel_stride = kPanelStepBytes;
    weights.step_stride = weights.panels_per_group * kPanelStepBytes;
  } else if (widened) {
    weights.panels = pack(as_matrix<std::int16_t>(layer, layer.centred_weight(), runs),
                          Layout::parse("NC16n2c", kDenseAxes));
  } else {
    const Tensor logical = layer.weight().logical();
    weights.panels = pack(as_matrix<std::int8_t>(layer, logical, runs), Layout::parse("NC16n4c", kDenseAxes));
  }
  return weights;
}

// Calls visit(panel, step, that step's 64 weights), with the panels shared out among threads.
template <class Visit>
void for_each_step(const Layer& layer, const DirectWeights& weights, const Visit& visit) {
  const Runs runs(layer, Arithmetic::Quads);
  parallel_for(layer.groups * weights.panels_per_group, kPanelsWorthAThread,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t panel = begin; panel < end; ++panel) {
                   const std::int8_t* first =
                       weights.panels.data<std::int8_t>() + panel * weights.panel_stride;
                   for (std::int64_t step = 0; step < runs.count * runs.steps; ++step)
                     visit(panel, step, first + step * weights.step_stride);
                 }
               });
}

std::vector<std::int32_t> sums_of(const Layer& layer, const DirectWeights& weights) {
  std::vector<std::array<std::int32_t, kPanelStepBytes>> totals(layer.groups * weights.panels_per_group);
  for_each_step(layer, weights,
                [&](std::int64_t panel, std::int64_t /*step*/, const std::int8_t* __restrict step_weights) {
                  std::int32_t* __restrict total = totals[panel].data();
                  for (std::int64_t i = 0; i < kPanelStepBytes; ++i) total[i] += step_weights[i];
                });
  std::vector<std::int32_t> sums(layer.outputs);
  for (std::int64_t output = 0; output < layer.outputs; ++output) {
    const std::int64_t column = output % layer.group_outputs();
    const std::int32_t* four = &totals[output / layer.group_outputs() * weights.panels_per_group +
                                       column / kPanelColumns][column % kPanelColumns * kStepBytes];
    sums[output] = static_cast<std::int32_t>(std::int64_t{four[0]} + four[1] + four[2] + four[3] -
                                             layer.weight_zero_point(output) * layer.group_inputs() *
                                                 layer.volume.taps());
  }
  return sums;
}

// Data is at most 255 and 255 x 128 still fits int16, so only a pair of one sign that adds up to more can
// saturate.
constexpr int kLargestSafePair = 128;

constexpr std::int64_t kHalfStepBytes = kPanelStepBytes / 2;

bool has_outlier(const std::int8_t* half_step) {
  // Read as 16-bit words, the pairs are checked in vectors.
  std::array<std::int16_t, kHalfStepBytes / 2> pairs;
  std::memcpy(pairs.data(), half_step, sizeof pairs);
  std::int16_t largest = 0;
  for (const std::int16_t pair : pairs) {
    const auto sum = static_cast<std::int16_t>((static_cast<std::int16_t>(pair << 8) >> 8) + (pair >> 8));
    largest = std::max(largest, std::max(sum, static_cast<std::int16_t>(-sum)));
  }
  return largest > kLargestSafePair;
}

DirectWeights split_outliers(const Layer& layer, DirectWeights weights) {
  const Runs runs(layer, Arithmetic::SplitPairs);
  weights.extra_steps.resize(2 * layer.groups * weights.panels_per_group);
  if (outlier_share(layer) > 0) {
    Tensor kept = weights.panels.clone();
    for_each_step(layer, weights,
                  [&](std::int64_t panel, std::int64_t step, const std::int8_t* step_weights) {
                    for (std::int64_t half = 0; half < 2; ++half) {
                      std::int8_t* staying = kept.data<std::int8_t>() +
                                             (step_weights - weights.panels.data<std::int8_t>()) +
                                             half * kHalfStepBytes;
                      if (!has_outlier(staying)) continue;
                      ExtraStep extra{.run = static_cast<std::int32_t>(step / runs.steps),
                                      .step = static_cast<std::int32_t>(step % runs.steps)};
                      for (std::int64_t i = 0; i < kHalfStepBytes; i += 2) {
                        if (std::abs(staying[i] + staying[i + 1]) > kLargestSafePair)
                          extra.weights[i / 2] = std::int16_t{std::exchange(staying[i + 1], 0)};
                      }
                      weights.extra_steps[2 * panel + half].push_back(extra);
                    }
                  });
    weights.panels = std::move(kept);
  }
  weights.extra_step_lists.assign(weights.extra_steps.begin(), weights.extra_steps.end());
  return weights;
}

// The largest sum of squares in any lane of one panel's burst.
template <bool kSignsApart>
std::int32_t burst_energy(const std::int8_t* first, std::int64_t step_stride) {
  constexpr std::int64_t kLanes = kPanelStepBytes / 2;
  std::array<std::int32_t, kLanes> all{};
  std::array<std::int32_t, kLanes> positive{};
  for (std::int64_t step = 0; step < kBurstSteps; ++step) {
    // Read as 16-bit words, the pairs are squared in vectors.
    std::array<std::int16_t, kLanes> pairs;
    std::memcpy(pairs.data(), first + step * step_stride, sizeof pairs);
    for (std::int64_t i = 0; i < kLanes; ++i) {
      const auto a = static_cast<std::int16_t>(static_cast<std::int16_t>(pairs[i] << 8) >> 8);
      const auto b = static_cast<std::int16_t>(pairs[i] >> 8);
      const auto squares = [](std::int16_t x, std::int16_t y) {
        return static_cast<std::uint16_t>(x * x + y * y);
      };
      all[i] += squares(a, b);
      if (kSignsApart) positive[i] += squares(std::max<std::int16_t>(a, 0), std::max<std::int16_t>(b, 0));
    }
  }
  std::int32_t largest = 0;
  for (std::int64_t i = 0; i < kLanes; ++i) {
    // The compiler vectorizes two nested std::max calls, but not one on an initializer list.
    const std::int32_t lane = std::max(positive[i], all[i] - positive[i]);
    largest = std::max(largest, lane);
  }
  return largest;
}

DirectWeights bound_bursts(const Layer& layer, DirectWeights weights) {
  const Runs runs(layer, Arithmetic::BoundedPairs);
  const std::int64_t bursts = runs.count * runs.steps / kBurstSteps;
  const std::int64_t panels = layer.groups * weights.panels_per_group;
  weights.centred = layer.has_data_zero_point();
  const auto energy_of = weights.centred ? burst_energy<false> : burst_energy<true>;
  std::vector<std::int32_t> energies(panels * bursts);
  for_each_step(layer, weights, [&](std::int64_t panel, std::int64_t step, const std::int8_t* step_weights) {
    if (step % kBurstSteps == 0)
      energies[step / kBurstSteps * panels + panel] = energy_of(step_weights, weights.step_stride);
  });
  for (std::int64_t burst = 0; burst < bursts; ++burst)
    weights.burst_bounds.push_back(
        burst_bound(std::ranges::max(std::span(energies).subspan(burst * panels, panels))));
  if (!weights.centred) return weights;

  Tensor shifted(DType::UInt8, weights.panels.shape());
  for_each_step(
      layer, weights, [&](std::int64_t /*panel*/, std::int64_t /*step*/, const std::int8_t* step_weights) {
        std::array<std::uint8_t, kPanelStepBytes> step;
        std::memcpy(step.data(), step_weights, sizeof step);
        for (std::uint8_t& weight : step) weight += 128;
        std::memcpy(shifted.data<std::uint8_t>() + (step_weights - weights.panels.data<std::int8_t>()),
                    step.data(), sizeof step);
      });
  weights.panels = std::move(shifted);
  return weights;
}

// Recovers one output's weights as the model has them, undoing the packing, splitting and shifting.
void read_filter(const LayerShape& shape, Arithmetic arithmetic, const DirectWeights& weights,
                 std::int64_t output, std::int32_t zero_point, std::int8_t* filter) {
  const Runs runs(shape, arithmetic);
  const std::int64_t column = output % shape.group_outputs() % kPanelColumns;
  const std::int64_t panel = output / shape.group_outputs() * weights.panels_per_group +
                             output % shape.group_outputs() / kPanelColumns;
  const std::byte* first =
      weights.panels.data<std::byte>() + panel * weights.panel_stride + column * kStepBytes;
  const auto weight_at = [&](std::int64_t run, std::int64_t element) {
    const std::int64_t byte = element * element_bytes(arithmetic);
    const std::byte* place =
        first + (run * runs.steps + byte / kStepBytes) * weights.step_stride + byte % kStepBytes;
    // Of a widened weight, the low byte is enough.
    const int change = arithmetic == Arithmetic::Widened ? zero_point : weights.centred ? 128 : 0;
    return static_cast<std::int8_t>(std::to_integer<int>(*place) + change);
  };
  const std::int64_t inputs = shape.group_inputs();
  const std::int64_t taps = shape.volume.taps();
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const std::int64_t run = tap / runs.taps_per_run;
    const std::int64_t start = tap % runs.taps_per_run * inputs;
    for (std::int64_t input = 0; input < inputs; ++input)
      filter[input * taps + tap] = weight_at(run, start + input);
  }
  if (arithmetic != Arithmetic::SplitPairs) return;
  for (const ExtraStep& extra : weights.extra_steps[2 * panel + column / kHalfPanelColumns]) {
    for (std::int64_t pair = 0; pair < 2; ++pair) {
      const std::int64_t element = extra.step * kStepBytes + 2 * pair + 1;
      if (const std::int16_t outlier = extra.weights[column % kHalfPanelColumns * 2 + pair]; outlier != 0)
        filter[element % inputs * taps + extra.run * runs.taps_per_run + element / inputs] =
            static_cast<std::int8_t>(outlier);
    }
  }
}

}  // namespace

std::shared_ptr<const DirectWeights> direct_weights(const Layer& layer, Arithmetic arithmetic) {
  const std::string form =
      str("direct ", static_cast<int>(arithmetic), ' ', Runs(layer, arithmetic).taps_per_run,
          arithmetic == Arithmetic::BoundedPairs && layer.has_data_zero_point() ? " centred" : "");
  std::shared_ptr<const DirectWeights> derived = layer.derived<DirectWeights>(form, [&] {
    DirectWeights weights = panels_of(layer, arithmetic);
    if (arithmetic != Arithmetic::Widened) weights.sums = sums_of(layer, weights);
    if (arithmetic == Arithmetic::SplitPairs) return split_outliers(layer, std::move(weights));
    if (arithmetic == Arithmetic::BoundedPairs) return bound_bursts(layer, std::move(weights));
    return weights;
  });
  layer.hand_over([shape = static_cast<const LayerShape&>(layer), arithmetic, derived](auto... where) {
    read_filter(shape, arithmetic, *derived, where...);
  });
  return derived;
}

double outlier_share(const Layer& layer) {
  const Runs runs(layer, Arithmetic::SplitPairs);
  return *layer.derived<double>(str("outliers ", runs.taps_per_run), [&] {
    const DirectWeights weights = panels_of(layer, Arithmetic::Quads);
    std::vector<std::int64_t> counts(layer.groups * weights.panels_per_group);
    for_each_step(
        layer, weights, [&](std::int64_t panel, std::int64_t /*step*/, const std::int8_t* step_weights) {
          counts[panel] += int{has_outlier(step_weights)} + int{has_outlier(step_weights + kHalfStepBytes)};
        });
    double total = 0;
    for (const std::int64_t count : counts) total += static_cast<double>(count);
    return total / static_cast<double>(2 * std::ssize(counts) * runs.count * runs.steps);
  });
}

}  // namespace blocq::own
