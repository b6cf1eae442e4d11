// DynamicQuantizeLinear.

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/quantize/arithmetic.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

constexpr std::int64_t kGrain = 8192;
constexpr int kMaxParts = 64;

class DynamicQuantizeLinear final : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_type(inputs[0], DType::Float32);
    return {DType::UInt8, DType::Float32, DType::UInt8};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    std::vector<Shape> shapes(spec().output_count);
    shapes[0] = inputs[0].shape();
    return shapes;
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const auto* values = inputs[0].data<float>();
    const std::int64_t count = inputs[0].size();
    // Both passes split the work alike, so the second finds its part in its own core's cache.
    const auto parts =
        static_cast<int>(std::clamp<std::int64_t>(count / kGrain, 1, std::min(thread_count(), kMaxParts)));
    std::array<simd::MinMax, kMaxParts> ranges;
    parallel_parts(parts, [&](int part) {
      const Range share = share_of(count, part, parts);
      ranges[part] = simd::min_max(values + share.begin, share.size());
    });
    simd::MinMax whole = ranges[0];
    for (int part = 1; part < parts; ++part)
      whole = {std::min(whole.min, ranges[part].min), std::max(whole.max, ranges[part].max)};
    const Quantization how = dynamic_quantization(whole);
    parallel_parts(parts, [&](int part) {
      const Range share = share_of(count, part, parts);
      quantize_8bit(how, values + share.begin, outputs[0].data<std::uint8_t>() + share.begin, share.size());
    });
    if (outputs.size() > 1) *outputs[1].data<float>() = how.scale;
    if (outputs.size() > 2) *outputs[2].data<std::uint8_t>() = static_cast<std::uint8_t>(how.zero_point);
  }

  Traits traits() const override { return {.in_regions = InRegions::AsItIs, .ignores_order = true}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override {
    return output == 0 ? inputs[0] : ShapeFacts::of_rank(0, 1);
  }
};

const OpRegistration kRegistration = {{"DynamicQuantizeLinear", 1, 1, construct<DynamicQuantizeLinear>, 3}};

}  // namespace
}  // namespace blocq
