#include "runtime/kernels/real_block.h"

#include <algorithm>

#include "base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/real_block.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

// Sets each element to merge(element, operand).
template <class T, class Load, class Merge>
HWY_INLINE void merge_rows(RealBlock& block, const MatrixView& view, const Load& load, const Merge& merge) {
  const std::int64_t columns = block.columns;
  for (std::int64_t row = 0; row < block.rows; ++row) {
    const T* from = static_cast<const T*>(view.data) + row * view.row_stride;
    float* values = &block.values[row * block.stride];
    if (view.column_stride == 0) {
      const F32s operand = hn::BroadcastLane<0>(load(from, 1));
      for (std::int64_t i = 0; i < columns; i += kLanes)
        hn::Store(merge(values + i, operand), kF32, values + i);
    } else {
      for (std::int64_t i = 0; i < columns; i += kLanes)
        hn::Store(merge(values + i, load(from + i, columns - i)), kF32, values + i);
    }
  }
}

template <class Merge>
void merge_operand(RealBlock& block, const MatrixView& view, const std::optional<Quantization>& quantization,
                   const Merge& merge) {
  if (!quantization) {
    const auto load = [](const float* from, std::int64_t count)
                          HWY_ATTR { return load_up_to(kF32, from, count); };
    return merge_rows<float>(block, view, load, merge);
  }
  const ByteLoader bytes(*quantization);
  const F32s scale = hn::Set(kF32, quantization->scale);
  const auto load = [&](const std::uint8_t* from, std::int64_t count)
                        HWY_ATTR { return hn::Mul(bytes(from, count), scale); };
  merge_rows<std::uint8_t>(block, view, load, merge);
}

void combine(RealBlock& block, const Combine& step, const MatrixView& view) {
  if (step.kind == Combine::Kind::Add) {
    merge_operand(block, view, step.operand, [](const float* value, F32s operand) HWY_ATTR {
      return hn::Add(hn::Load(kF32, value), operand);
    });
  } else {
    merge_operand(block, view, step.operand, [](const float* value, F32s operand) HWY_ATTR {
      return hn::Mul(hn::Load(kF32, value), operand);
    });
  }
}

// Divides by the scale and clamps to the steps that the type has on either side of the zero point.
class Steps {
 public:
  explicit Steps(const Quantization& quantization)
      : scale_(hn::Set(kF32, quantization.scale)),
        lowest_(hn::Set(kF32, static_cast<float>(quantization.lowest() - quantization.zero_point))),
        highest_(hn::Set(kF32, static_cast<float>(quantization.highest() - quantization.zero_point))) {}

  HWY_INLINE F32s operator()(const float* value) const {
    return hn::Min(hn::Max(hn::Div(hn::Load(kF32, value), scale_), lowest_), highest_);
  }

 private:
  F32s scale_;
  F32s lowest_;
  F32s highest_;
};

void round_trip(RealBlock& block, const Quantization& quantization) {
  const Steps steps(quantization);
  const F32s scale = hn::Set(kF32, quantization.scale);
  for (float *value = block.values.data(), *end = value + block.rows * block.stride; value < end;
       value += kLanes) {
    // Adding zero turns -0 into the +0 that a real integer would give.
    hn::Store(hn::Mul(hn::Add(hn::Round(steps(value)), hn::Zero(kF32)), scale), kF32, value);
  }
}

void store_bytes(const RealBlock& block, const Quantization& quantization, std::uint8_t* output,
                 std::int64_t stride) {
  const Steps steps(quantization);
  const BytePacker pack(quantization);
  const std::int64_t columns = block.columns;
  for (std::int64_t row = 0; row < block.rows; ++row) {
    const float* values = &block.values[row * block.stride];
    for (std::int64_t i = 0; i < columns; i += 4 * kLanes) {
      const auto part = [&](std::int64_t at)
                            HWY_ATTR { return at < columns ? steps(values + at) : hn::Zero(kF32); };
      store_up_to(pack(part(i), part(i + kLanes), part(i + 2 * kLanes), part(i + 3 * kLanes)), kU8,
                  output + row * stride + i, columns - i);
    }
  }
}

void store_floats(const RealBlock& block, float* output, std::int64_t stride) {
  const std::int64_t columns = block.columns;
  for (std::int64_t row = 0; row < block.rows; ++row) {
    const float* values = &block.values[row * block.stride];
    for (std::int64_t i = 0; i < columns; i += kLanes)
      store_up_to(hn::Load(kF32, values + i), kF32, output + row * stride + i, columns - i);
  }
}

}  // namespace

std::int64_t float_lanes() { return kLanes; }

void load_block(RealBlock& block, const MatrixView& from, const std::optional<Quantization>& quantization) {
  merge_operand(block, from, quantization,
                [](const float* /*value*/, F32s operand) HWY_ATTR { return operand; });
}

void look_up_bytes(const LookupTable& table, const std::uint8_t* input, std::uint8_t* output,
                   std::int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  const auto half = [&](std::size_t first, U8s index) HWY_ATTR {
    return U8s{_mm512_permutex2var_epi8(hn::LoadU(kU8, &table.bytes[first]).raw, index.raw,
                                        hn::LoadU(kU8, &table.bytes[first + 64]).raw)};
  };
  for (std::int64_t i = 0; i < count; i += 64) {
    const U8s index = load_up_to(kU8, input + i, count - i);
    const U8s result = hn::IfThenElse(hn::Ge(index, hn::Set(kU8, 128)), half(128, index), half(0, index));
    store_up_to(result, kU8, output + i, count - i);
  }
#else
  for (std::int64_t i = 0; i < count; ++i) output[i] = table.bytes[input[i]];
#endif
}

void look_up_each_row(const LookupTable& table, std::uint8_t* bytes, std::int64_t stride, std::int64_t rows,
                      std::int64_t columns) {
  if (stride == columns) return look_up_bytes(table, bytes, bytes, rows * columns);
  for (std::int64_t row = 0; row < rows; ++row)
    look_up_bytes(table, bytes + row * stride, bytes + row * stride, columns);
}

void finish_block(RealBlock& block, const Epilogue& epilogue,
                  FunctionRef<MatrixView(std::size_t, DType)> operand, void* output,
                  std::int64_t output_stride) {
  std::size_t operands = 0;
  for (const EpilogueStep& step : epilogue.steps) {
    if (const auto* activation = std::get_if<Activation>(&step)) {
      simd::activate(*activation, block.values.data(), block.values.data(), block.rows * block.stride);
    } else if (const auto* rounding = std::get_if<RoundTrip>(&step)) {
      round_trip(block, rounding->quantization);
    } else if (const auto* combination = std::get_if<Combine>(&step)) {
      combine(block, *combination, operand(operands++, stored_type(combination->operand)));
    }
  }
  if (!epilogue.output) return store_floats(block, static_cast<float*>(output), output_stride);
  auto* bytes = static_cast<std::uint8_t*>(output);
  store_bytes(block, *epilogue.output, bytes, output_stride);
  if (epilogue.table) look_up_each_row(*epilogue.table, bytes, output_stride, block.rows, block.columns);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(float_lanes);
HWY_EXPORT(load_block);
HWY_EXPORT(look_up_bytes);
HWY_EXPORT(look_up_each_row);
HWY_EXPORT(finish_block);

void RealBlock::cover(std::int64_t rows, std::int64_t columns,
                      FunctionRef<void(RealBlock&, std::int64_t, std::int64_t)> visit) {
  const std::int64_t lanes = HWY_DYNAMIC_DISPATCH(float_lanes)();
  RealBlock block;
  for (std::int64_t column = 0; column < columns; column += kCapacity) {
    block.columns = std::min(kCapacity, columns - column);
    block.stride = round_up(block.columns, lanes);
    const std::int64_t most_rows = kCapacity / block.stride;
    for (std::int64_t row = 0; row < rows; row += most_rows) {
      block.rows = std::min(most_rows, rows - row);
      visit(block, row, column);
    }
  }
}

void RealBlock::load(const MatrixView& from, const std::optional<Quantization>& quantization) {
  HWY_DYNAMIC_DISPATCH(load_block)(*this, from, quantization);
}

void RealBlock::finish(const Epilogue& epilogue, FunctionRef<MatrixView(std::size_t, DType)> operand,
                       void* output, std::int64_t output_stride) {
  HWY_DYNAMIC_DISPATCH(finish_block)(*this, epilogue, operand, output, output_stride);
}

void look_up(const LookupTable& table, const std::uint8_t* input, std::uint8_t* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(look_up_bytes)(table, input, output, count);
}

void look_up_rows(const LookupTable& table, std::uint8_t* bytes, std::int64_t stride, std::int64_t rows,
                  std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(look_up_each_row)(table, bytes, stride, rows, columns);
}

}  // namespace blocq
#endif
