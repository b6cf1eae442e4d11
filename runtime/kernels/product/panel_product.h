#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/micro/microkernel.h"

namespace blocq::own {

/// Evenly spaced rows times up to kBlockPanels panels, both made in this call. Strides are in bytes, but for
/// that of the sums.
struct PanelProduct {
  const std::byte* rows = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t row_count = 0;
  /// At least one.
  std::int64_t steps = 0;
  const std::byte* panels = nullptr;
  std::int64_t panel_count = 0;
  std::int64_t panel_stride = 0;
  std::int64_t step_stride = kPanelStepBytes;
  /// Aligned as GemmBlock::sums.
  std::int32_t* sums = nullptr;
  std::int64_t sums_stride = 0;
};

/// The fastest arithmetic that is exact for any operands. The others must first examine the weights, which
/// here come with each call.
constexpr Arithmetic arithmetic_for_any_operands(const Microkernel& micro) {
  return micro.has(Arithmetic::Quads) ? Arithmetic::Quads : Arithmetic::Widened;
}

void multiply_panels(const Microkernel& micro, const PanelProduct& product);
/// The sum of the first `bytes` bytes of each of the product's rows, each less `centre`.
void sum_rows(const Microkernel& micro, const PanelProduct& product, std::int64_t bytes, std::uint8_t centre,
              std::int32_t* sums);

}  // namespace blocq::own
