#include "runtime/kernels/product/panel_product.h"

#include <algorithm>
#include <array>

namespace blocq::own {
namespace {

/// Calls `visit(block, first_row)` for up to 96 rows at a time, so that GemmBlock's row pointers fit on the
/// stack.
template <class Visit>
void for_each_block(const PanelProduct& product, const Visit& visit) {
  static constexpr std::array<std::int64_t, 1> kOneRun = {0};
  std::array<const std::byte*, 96> rows;
  for (std::int64_t first = 0; first < product.row_count; first += std::ssize(rows)) {
    const std::int64_t count = std::min(std::ssize(rows), product.row_count - first);
    for (std::int64_t i = 0; i < count; ++i) rows[i] = product.rows + (first + i) * product.row_stride;
    GemmBlock block{.rows = std::span(rows).first(count),
                    .run_offsets = kOneRun,
                    .steps_per_run = product.steps,
                    .weights = product.panels,
                    .panels = product.panel_count,
                    .panel_stride = product.panel_stride,
                    .step_stride = product.step_stride,
                    .sums_stride = product.sums_stride};
    visit(block, first);
  }
}

}  // namespace

void multiply_panels(const Microkernel& micro, const PanelProduct& product) {
  for_each_block(product, [&](GemmBlock& block, std::int64_t first) {
    block.sums = product.sums + first * product.sums_stride;
    micro.multiply(arithmetic_for_any_operands(micro), block);
  });
}

void sum_rows(const Microkernel& micro, const PanelProduct& product, std::int64_t bytes, std::uint8_t centre,
              std::int32_t* sums) {
  for_each_block(product, [&](const GemmBlock& block, std::int64_t first) {
    micro.sum_rows(block, bytes, centre, sums + first);
  });
}

}  // namespace blocq::own
