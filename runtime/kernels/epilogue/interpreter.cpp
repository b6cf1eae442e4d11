#include "runtime/kernels/epilogue/interpreter.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/epilogue/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"
#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

namespace math = simd::HWY_NAMESPACE;
using math::splat;

/// Enough independent vectors to hide the latency of each Instruction, and the cost of dispatching it.
constexpr int kGroupVectors = 8;

/// A SumScaling worked out for some columns.
struct ColumnTerms {
  static constexpr std::int64_t kMostColumns = 256;

  void prepare(const SumScaling& scaling, std::int64_t first, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes) {
      hn::Store(scaling.offsets
                    ? hn::LoadU(kI32, scaling.offsets + first + i) * hn::Set(kI32, scaling.offset_factor)
                    : hn::Zero(kI32),
                kI32, &offsets[i]);
      hn::Store(math::load(scaling.scales + first + i) * splat(scaling.scale), kF32, &scales[i]);
    }
    bias = scaling.bias + first;
    row_factors = scaling.row_factors ? scaling.row_factors + first : nullptr;
  }

  alignas(64) std::array<std::int32_t, kMostColumns> offsets;
  alignas(64) std::array<float, kMostColumns> scales;
  const float* bias;
  const std::int32_t* row_factors;
};

struct Job {
  const EpilogueProgram& program;
  const BlockOutput& output;
  std::int64_t rows;
  MatrixView data;
  const Quantization* quantization = nullptr;
  /// Not null if the data is int32 sums. They begin at `first_column`.
  const ColumnTerms* terms = nullptr;
  const std::int32_t* row_sums = nullptr;
  std::int64_t first_column = 0;
};

/// Values in registers: `kVectors` side by side, from each of a few rows. Only a group that is one vector
/// wide may end within it. Rows past the end repeat the last.
template <int kVectors>
class Group {
 public:
  static constexpr int kRows = kGroupVectors / kVectors;

  HWY_INLINE Group(std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t end_column)
      : row_(row), last_row_(rows - 1), column_(column), left_(end_column - column) {}

  HWY_INLINE void load_sums(const Job& job) {
    const ColumnTerms& terms = *job.terms;
    const std::int64_t first = column_ - job.first_column;
    const auto scale = [&](const auto& correct) HWY_ATTR {
      each([&](F32s& y, int r, int v) HWY_ATTR {
        const std::int64_t at = first + v * kLanes;
        const I32s sums = hn::LoadU(kI32, start<std::int32_t>(job.data, r) + v * kLanes);
        y = hn::MulAdd(hn::ConvertTo(kF32, correct(sums + hn::Load(kI32, &terms.offsets[at]), r, at)),
                       hn::Load(kF32, &terms.scales[at]), math::load(terms.bias + at));
      });
    };
    if (!job.row_sums) return scale([](I32s sums, int, std::int64_t) HWY_ATTR { return sums; });
    scale([&](I32s sums, int r, std::int64_t at) HWY_ATTR {
      return hn::MulAdd(hn::LoadU(kI32, terms.row_factors + at), hn::Set(kI32, job.row_sums[row(r)]), sums);
    });
  }

  /// Sets each value to merge(value, element of the matrix).
  template <class Merge>
  HWY_INLINE void merge(const MatrixView& view, const Quantization* quantization, const Merge& merge) {
    if (HWY_UNLIKELY(view.column_stride == 0)) {
      each([&](F32s& y, int r, int) HWY_ATTR { y = merge(y, splat(element(view, quantization, row(r)))); });
    } else if (!quantization) {
      each([&](F32s& y, int r, int v)
               HWY_ATTR { y = merge(y, load(kF32, start<float>(view, r) + v * kLanes)); });
    } else {
      const ByteLoader steps(*quantization);
      const F32s scale = splat(quantization->scale);
      each([&](F32s& y, int r, int v) HWY_ATTR {
        y = merge(y, steps(load(kQuarterU8, start<std::uint8_t>(view, r) + v * kLanes)) * scale);
      });
    }
  }

  HWY_INLINE void apply(const Instruction& instruction, const MatrixView*& operand) {
    using enum Instruction::Code;
    const auto a = [&]() HWY_ATTR { return splat(instruction.a); };
    const auto b = [&]() HWY_ATTR { return splat(instruction.b); };
    const auto combine = [&](const auto& function) HWY_ATTR {
      merge(*operand++, instruction.quantization ? &*instruction.quantization : nullptr, function);
    };
    switch (instruction.code) {
      case Multiply:
        return map([&](F32s y) HWY_ATTR { return y * a(); });
      case Add:
        return map([&](F32s y) HWY_ATTR { return y + a(); });
      case Divide:
        return map([&](F32s y) HWY_ATTR { return y / a(); });
      case DivideByRefining:
        return map([&](F32s y) HWY_ATTR { return math::divide_by_refining(y, a(), b()); });
      case Clamp:
        return map([&](F32s y) HWY_ATTR { return hn::Min(hn::Max(y, a()), b()); });
      case RoundAndMultiply:
        // Unlike hn::Round(), this gives the +0 that a real integer would.
        return map([&](F32s y)
                       HWY_ATTR { return (y + splat(math::kRounder) - splat(math::kRounder)) * a(); });
      case Round:
        return map([](F32s y) HWY_ATTR { return hn::Round(y); });
      case Activate:
        return activate(instruction.activation);
      case AddOperand:
        return combine([](F32s y, F32s other) HWY_ATTR { return y + other; });
      case MultiplyOperand:
        return combine([](F32s y, F32s other) HWY_ATTR { return y * other; });
      case DivideOperand:
        return combine([](F32s y, F32s other) HWY_ATTR { return y / other; });
    }
  }

  HWY_INLINE void store_floats(const BlockOutput& output) {
    each([&](F32s& y, int r, int v) HWY_ATTR { store(y, kF32, place<float>(output, r) + v * kLanes); });
  }

  HWY_INLINE void store_bytes(const BlockOutput& output, const BytePacker& pack) {
    // Packing saturates, but only what fits int32, so large values are capped first. With this order of
    // operands, NaN gives the lowest value.
    map([](F32s y) HWY_ATTR { return hn::Min(splat(256), y); });
    HWY_UNROLL(2)
    for (int i = 0; i < kGroupVectors; i += 4)
      store_rows<4 / kVectors>(pack(values_[i], values_[i + 1], values_[i + 2], values_[i + 3]), output,
                               i / kVectors);
  }

 private:
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) HWY_ATTR {
      (visit(values_[kIndex], kIndex / kVectors, kIndex % kVectors), ...);
    }(std::make_integer_sequence<int, kGroupVectors>());
  }

  template <class Function>
  HWY_INLINE void map(const Function& function) {
    each([&](F32s& y, int, int) HWY_ATTR { y = function(y); });
  }

  HWY_INLINE void activate(const Activation& activation) {
    using enum Activation::Kind;
    const F32s alpha = splat(activation.alpha);
    const F32s beta = splat(activation.beta);
    if (activation.kind == Swish && activation.alpha == 1)
      return map([](F32s y) HWY_ATTR { return math::swish(y); });
    if (activation.kind == Gelu) return map([](F32s y) HWY_ATTR { return math::gelu(y); });
    if (activation.kind == Clip) return map([&](F32s y) HWY_ATTR { return math::clip(y, alpha, beta); });
    if (activation.kind == HardSwish)
      return map([&](F32s y) HWY_ATTR { return math::hard_swish(y, alpha, beta); });
    // The rarer ones go through memory.
    alignas(64) float spilled[kGroupVectors * kLanes];
    each([&](F32s& y, int r, int v) HWY_ATTR { hn::Store(y, kF32, spilled + (r * kVectors + v) * kLanes); });
    simd::activate(activation, spilled, spilled, kGroupVectors * kLanes);
    each([&](F32s& y, int r, int v) HWY_ATTR { y = hn::Load(kF32, spilled + (r * kVectors + v) * kLanes); });
  }

  HWY_INLINE std::int64_t row(int r) const { return r == 0 ? row_ : std::min(row_ + r, last_row_); }
  template <class T>
  HWY_INLINE const T* start(const MatrixView& view, int r) const {
    return static_cast<const T*>(view.data) + row(r) * view.row_stride + column_;
  }
  template <class T>
  HWY_INLINE T* place(const BlockOutput& output, int r) const {
    return static_cast<T*>(output.data) + row(r) * output.stride + column_;
  }

  static HWY_INLINE float element(const MatrixView& view, const Quantization* quantization,
                                  std::int64_t row) {
    if (!quantization) return static_cast<const float*>(view.data)[row * view.row_stride];
    const int byte =
        static_cast<const std::uint8_t*>(view.data)[row * view.row_stride] ^ sign_flip(*quantization);
    return static_cast<float>(byte - unsigned_zero_point(*quantization)) * quantization->scale;
  }

  template <class D>
  HWY_INLINE hn::Vec<D> load(D tag, const hn::TFromD<D>* from) const {
    return kVectors == 1 ? load_up_to(tag, from, left_) : hn::LoadU(tag, from);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D tag, hn::TFromD<D>* to) const {
    kVectors == 1 ? store_up_to(vector, tag, to, left_) : hn::StoreU(vector, tag, to);
  }

  template <int kCount, class Bytes>
  HWY_INLINE void store_rows(Bytes bytes, const BlockOutput& output, int first) const {
    const hn::DFromV<Bytes> tag;
    if constexpr (kCount == 1) {
      store(bytes, tag, place<std::uint8_t>(output, first));
    } else {
      const hn::Half<decltype(tag)> half;
      store_rows<kCount / 2>(hn::LowerHalf(half, bytes), output, first);
      store_rows<kCount / 2>(hn::UpperHalf(half, bytes), output, first + kCount / 2);
    }
  }

  F32s values_[kGroupVectors]{};
  std::int64_t row_;
  std::int64_t last_row_;
  std::int64_t column_;
  std::int64_t left_;
};

template <int kVectors>
HWY_FLATTEN HWY_NOINLINE void run_columns(const Job& __restrict job, std::int64_t begin, std::int64_t end) {
  const std::span<const Instruction> instructions = job.program.instructions();
  const std::optional<Quantization> quantization = job.program.quantization();
  const BytePacker pack(quantization.value_or(Quantization()));
  for (std::int64_t row = 0; row < job.rows; row += Group<kVectors>::kRows) {
    for (std::int64_t column = begin; column < end; column += kVectors * kLanes) {
      Group<kVectors> group(row, job.rows, column, end);
      if (job.terms) {
        group.load_sums(job);
      } else {
        group.merge(job.data, job.quantization, [](F32s, F32s element) HWY_ATTR { return element; });
      }
      const MatrixView* operand = job.output.operands.data();
      for (const Instruction& instruction : instructions) group.apply(instruction, operand);
      quantization ? group.store_bytes(job.output, pack) : group.store_floats(job.output);
    }
  }
}

void run_job(const Job& job, std::int64_t begin, std::int64_t end) {
  const std::int64_t fours = end - (end - begin) % (4 * kLanes);
  const std::int64_t twos = end - (end - begin) % (2 * kLanes);
  if (begin < fours) run_columns<4>(job, begin, fours);
  if (fours < twos) run_columns<2>(job, fours, twos);
  if (twos < end) run_columns<1>(job, twos, end);
}

}  // namespace

void run_on_sums(const EpilogueProgram& program, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                 const BlockOutput& output) {
  ColumnTerms terms;
  for (std::int64_t first = 0; first < tile.columns; first += ColumnTerms::kMostColumns) {
    const std::int64_t count = std::min(ColumnTerms::kMostColumns, tile.columns - first);
    terms.prepare(scaling, tile.first_column + first, count);
    run_job({program, output, tile.rows, {tile.values, tile.stride}, nullptr, &terms, tile.row_sums, first},
            first, first + count);
  }
}

void run_on_matrix(const EpilogueProgram& program, const MatrixView& data, const Quantization* quantization,
                   std::int64_t rows, std::int64_t columns, const BlockOutput& output) {
  // A Group has at least two rows, and would compute a single row twice. So most of that row is treated as
  // two rows of half the length.
  const std::int64_t half = rows == 1 ? columns / (8 * kLanes) * 4 * kLanes : 0;
  if (half > 0) {
    const auto cut = [&](const MatrixView& view) {
      return MatrixView{view.data, half * view.column_stride, view.column_stride};
    };
    BlockOutput halves{output.data, half};
    std::ranges::transform(output.operands, halves.operands.begin(), cut);
    run_job({program, halves, 2, cut(data), quantization}, 0, half);
  }
  run_job({program, output, rows, data, quantization}, 2 * half, columns);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(run_on_sums);
HWY_EXPORT(run_on_matrix);

void interpret_sums(const EpilogueProgram& program, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                    const BlockOutput& output) {
  HWY_DYNAMIC_DISPATCH(run_on_sums)(program, scaling, tile, output);
}

void interpret_matrix(const EpilogueProgram& program, const MatrixView& data,
                      const std::optional<Quantization>& quantization, std::int64_t rows,
                      std::int64_t columns, const BlockOutput& output) {
  HWY_DYNAMIC_DISPATCH(run_on_matrix)(program, data, quantization ? &*quantization : nullptr, rows, columns,
                                      output);
}

}  // namespace blocq
#endif
