#include "runtime/kernels/epilogue/sums.h"

#include <algorithm>

#include "runtime/step/requantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/epilogue/sums.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

// SumScaling for one vector of columns, kept in registers while the rows go by.
struct ColumnTerms {
  ColumnTerms() = default;
  HWY_INLINE ColumnTerms(const SumScaling& scaling, const Tile<std::int32_t>& tile, std::int64_t column)
      : offset(scaling.offsets
                   ? hn::Mul(hn::LoadU(kI32, scaling.offsets + column), hn::Set(kI32, scaling.offset_factor))
                   : hn::Zero(kI32)),
        row_factor(tile.row_sums ? hn::LoadU(kI32, scaling.row_factors + column) : hn::Zero(kI32)) {}

  HWY_INLINE void read_scales(const SumScaling& scaling, std::int64_t column, float multiplier) {
    const F32s factor = hn::Set(kF32, multiplier);
    scale = hn::Mul(hn::Mul(hn::LoadU(kF32, scaling.scales + column), hn::Set(kF32, scaling.scale)), factor);
    bias = hn::Mul(hn::LoadU(kF32, scaling.bias + column), factor);
  }

  HWY_INLINE I32s sum(const std::int32_t* raw, const std::int32_t* row_sums, std::int64_t row) const {
    const I32s corrected = hn::Add(hn::LoadU(kI32, raw), offset);
    return row_sums ? hn::MulAdd(row_factor, hn::Set(kI32, row_sums[row]), corrected) : corrected;
  }
  HWY_INLINE F32s real(I32s sums) const { return hn::MulAdd(hn::ConvertTo(kF32, sums), scale, bias); }

  I32s offset;
  I32s row_factor;
  F32s scale;
  F32s bias;
};

// Requantizes all rows of up to four vectors of columns. `kPlain` leaves out what most layers don't need: row
// sums, a lower clamp, and a residual that ends within a vector.
template <int kVectors, bool kResidual, bool kPlain>
void requantize_columns(const Requantization requantization, const SumScaling& scaling,
                        const Tile<std::int32_t>& tile, std::int64_t first, const BlockOutput& destination) {
  const std::int64_t column = tile.first_column + first;
  const std::int64_t columns = tile.columns - first;
  ColumnTerms terms[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    terms[v] = ColumnTerms(scaling, tile, column + v * kLanes);
    terms[v].read_scales(scaling, column + v * kLanes, requantization.multiplier);
  }
  const BytePacker pack(requantization.output);
  const F32s lowest = hn::Set(kF32, requantization.lowest);
  const F32s highest = hn::Set(kF32, requantization.highest);

  const std::int64_t rows = tile.rows;
  const std::int64_t sum_stride = tile.stride;
  const std::int64_t output_stride = destination.stride;
  const std::int64_t residual_stride = destination.operands[0].row_stride;
  const std::int32_t* sums = tile.values + first;
  const std::int32_t* row_sums = kPlain ? nullptr : tile.row_sums;
  auto* output = static_cast<std::uint8_t*>(destination.data) + first;
  const auto* residual =
      kResidual ? static_cast<const std::uint8_t*>(destination.operands[0].data) + first : nullptr;

  for (std::int64_t row = 0; row < rows; ++row) {
    F32s y[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      y[v] = terms[v].real(terms[v].sum(sums + row * sum_stride + v * kLanes, row_sums, row));
      if constexpr (kResidual) {
        const std::uint8_t* from = residual + row * residual_stride + v * kLanes;
        const auto bytes =
            kPlain ? hn::LoadU(kQuarterU8, from)
                   : load_up_to(kQuarterU8, from, std::max<std::int64_t>(columns - v * kLanes, 0));
        y[v] = add_residual(requantization, y[v], bytes);
      }
      y[v] = hn::Min(kPlain ? y[v] : hn::Max(y[v], lowest), highest);
    }
    store_up_to(pack(y[0], y[1 % kVectors], y[2 % kVectors], y[3 % kVectors]), kU8,
                output + row * output_stride, columns);
  }
}

template <int kVectors>
void requantize_columns(const Requantization& requantization, const SumScaling& scaling,
                        const Tile<std::int32_t>& tile, std::int64_t first, const BlockOutput& destination) {
  const bool plain = !tile.row_sums && !requantization.clamps_low &&
                     (!requantization.has_residual || tile.columns - first >= kVectors * kLanes);
  const auto loop =
      requantization.has_residual
          ? (plain ? requantize_columns<kVectors, true, true> : requantize_columns<kVectors, true, false>)
          : (plain ? requantize_columns<kVectors, false, true> : requantize_columns<kVectors, false, false>);
  loop(requantization, scaling, tile, first, destination);
}

}  // namespace

void requantize(const Requantization& requantization, const SumScaling& scaling,
                const Tile<std::int32_t>& tile, const BlockOutput& destination) {
  for (std::int64_t first = 0; first < tile.columns; first += 4 * kLanes) {
    const std::int64_t left = tile.columns - first;
    if (left > 2 * kLanes) {
      requantize_columns<4>(requantization, scaling, tile, first, destination);
    } else if (left > kLanes) {
      requantize_columns<2>(requantization, scaling, tile, first, destination);
    } else {
      requantize_columns<1>(requantization, scaling, tile, first, destination);
    }
  }
}

void correct_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, std::int32_t* output,
                  std::int64_t output_stride) {
  for (std::int64_t i = 0; i < tile.columns; i += kLanes) {
    const ColumnTerms terms(scaling, tile, tile.first_column + i);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      store_up_to(terms.sum(tile.values + row * tile.stride + i, tile.row_sums, row), kI32,
                  output + row * output_stride + i, tile.columns - i);
    }
  }
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(requantize);
HWY_EXPORT(correct_sums);

void requantize_sums(const Requantization& requantization, const SumScaling& scaling,
                     const Tile<std::int32_t>& tile, const BlockOutput& output) {
  HWY_DYNAMIC_DISPATCH(requantize)(requantization, scaling, tile, output);
}

void store_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, const BlockOutput& output) {
  HWY_DYNAMIC_DISPATCH(correct_sums)(scaling, tile, static_cast<std::int32_t*>(output.data), output.stride);
}

}  // namespace blocq
#endif
