#include "runtime/kernels/epilogue.h"

#include <algorithm>

#include "ops/fused/contraction.h"
#include "runtime/kernels/real_block.h"
#include "runtime/step/requantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/epilogue.cpp"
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

// One strip of up to four vectors of columns. `kPlain` leaves out what most layers don't need: row sums, a
// lower clamp, and a residual that ends within a vector.
template <int kVectors, bool kResidual, bool kPlain>
void requantize_strip(const Requantization form, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                      std::int64_t first, const Destination& destination) {
  const std::int64_t column = tile.first_column + first;
  const std::int64_t columns = tile.columns - first;
  ColumnTerms terms[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    terms[v] = ColumnTerms(scaling, tile, column + v * kLanes);
    terms[v].read_scales(scaling, column + v * kLanes, form.multiplier);
  }
  const BytePacker pack(form.output);
  const F32s lowest = hn::Set(kF32, form.lowest);
  const F32s highest = hn::Set(kF32, form.highest);

  const std::int64_t rows = tile.rows;
  const std::int64_t sum_stride = tile.stride;
  const std::int64_t output_stride = destination.output_stride;
  const std::int64_t residual_stride = destination.operand_stride;
  const std::int32_t* sums = tile.values + first;
  const std::int32_t* row_sums = kPlain ? nullptr : tile.row_sums;
  auto* output = static_cast<std::uint8_t*>(destination.output) + tile.first_row * output_stride + column -
                 destination.first_column;
  const auto* residual = kResidual ? static_cast<const std::uint8_t*>(destination.operands[0]) +
                                         tile.first_row * residual_stride + column
                                   : nullptr;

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
        y[v] = add_residual(form, y[v], bytes);
      }
      y[v] = hn::Min(kPlain ? y[v] : hn::Max(y[v], lowest), highest);
    }
    store_up_to(pack(y[0], y[1 % kVectors], y[2 % kVectors], y[3 % kVectors]), kU8,
                output + row * output_stride, columns);
  }
}

template <int kVectors>
void requantize_strip(const Requantization& form, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                      std::int64_t first, const Destination& destination) {
  const bool plain =
      !tile.row_sums && !form.clamps_low && (!form.has_residual || tile.columns - first >= kVectors * kLanes);
  const auto strip =
      form.has_residual
          ? (plain ? requantize_strip<kVectors, true, true> : requantize_strip<kVectors, true, false>)
          : (plain ? requantize_strip<kVectors, false, true> : requantize_strip<kVectors, false, false>);
  strip(form, scaling, tile, first, destination);
}

}  // namespace

void requantize(const Requantization& form, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                const Destination& destination) {
  for (std::int64_t first = 0; first < tile.columns; first += 4 * kLanes) {
    const std::int64_t left = tile.columns - first;
    if (left > 2 * kLanes) {
      requantize_strip<4>(form, scaling, tile, first, destination);
    } else if (left > kLanes) {
      requantize_strip<2>(form, scaling, tile, first, destination);
    } else {
      requantize_strip<1>(form, scaling, tile, first, destination);
    }
  }
}

void scale_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, std::int64_t first_row,
                std::int64_t first, RealBlock& block) {
  const std::int64_t rows = block.rows;
  const std::int64_t sum_stride = tile.stride;
  const std::int64_t block_stride = block.stride;
  const std::int32_t* row_sums = tile.row_sums;
  for (std::int64_t i = 0; i < block.columns; i += kLanes) {
    ColumnTerms terms(scaling, tile, tile.first_column + first + i);
    terms.read_scales(scaling, tile.first_column + first + i, 1);
    const std::int32_t* sums = tile.values + first_row * sum_stride + first + i;
    for (std::int64_t row = 0; row < rows; ++row) {
      hn::Store(terms.real(terms.sum(sums + row * sum_stride, row_sums, first_row + row)), kF32,
                &block.values[row * block_stride + i]);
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
HWY_EXPORT(scale_sums);
HWY_EXPORT(correct_sums);

namespace {

template <class T>
T* element_of(const Destination& destination, std::int64_t row, std::int64_t column) {
  return static_cast<T*>(destination.output) + row * destination.output_stride + column -
         destination.first_column;
}

void finish_at(RealBlock& block, const Epilogue& epilogue, std::int64_t row, std::int64_t column,
               const Destination& destination) {
  const auto operand = [&](std::size_t index, DType type) {
    return MatrixView{destination.operands[index], destination.operand_stride}.from(row, column, type);
  };
  void* output = epilogue.output ? static_cast<void*>(element_of<std::uint8_t>(destination, row, column))
                                 : element_of<float>(destination, row, column);
  block.finish(epilogue, operand, output, destination.output_stride);
}

std::vector<float> per_column(const Operand& operand, std::int64_t columns, float otherwise) {
  std::vector<float> values(columns + kColumnSlack, otherwise);
  if (!operand.present()) return values;
  const auto* given = operand.constant.data<float>();
  for (std::int64_t i = 0; i < columns; ++i) values[i] = given[operand.constant.size() == 1 ? 0 : i];
  return values;
}

}  // namespace

ColumnScales::ColumnScales(const StepRequest& request, std::int64_t columns)
    : scales_(per_column(request.inputs[kWeightScale], columns, 1)),
      bias_(per_column(request.inputs[kBias], columns, 0)) {}

SumScaling ColumnScales::scaling(const StepArguments& arguments) const {
  const auto* data_scale = static_cast<const float*>(arguments.inputs[kDataScale]);
  return {.scales = scales_.data(), .scale = data_scale ? *data_scale : 1, .bias = bias_.data()};
}

void requantize_sums(const Requantization& form, const std::optional<LookupTable>& table,
                     const SumScaling& scaling, const Tile<std::int32_t>& tile,
                     const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(requantize)(form, scaling, tile, destination);
  if (!table) return;
  look_up_rows(*table, element_of<std::uint8_t>(destination, tile.first_row, tile.first_column),
               destination.output_stride, tile.rows, tile.columns);
}

void finish_sums(const Epilogue& epilogue, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                 const Destination& destination) {
  RealBlock::cover(tile.rows, tile.columns, [&](RealBlock& block, std::int64_t row, std::int64_t column) {
    HWY_DYNAMIC_DISPATCH(scale_sums)(scaling, tile, row, column, block);
    finish_at(block, epilogue, tile.first_row + row, tile.first_column + column, destination);
  });
}

void finish_reals(const Epilogue& epilogue, const Tile<float>& tile, const Destination& destination) {
  RealBlock::cover(tile.rows, tile.columns, [&](RealBlock& block, std::int64_t row, std::int64_t column) {
    block.load(MatrixView{tile.values, tile.stride}.from(row, column, DType::Float32), std::nullopt);
    finish_at(block, epilogue, tile.first_row + row, tile.first_column + column, destination);
  });
}

void store_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(correct_sums)(scaling, tile,
                                     element_of<std::int32_t>(destination, tile.first_row, tile.first_column),
                                     destination.output_stride);
}

}  // namespace blocq
#endif
