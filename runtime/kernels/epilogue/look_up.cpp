#include "runtime/kernels/epilogue/look_up.h"

// Only this file gains from Ice Lake's extensions, so only it is compiled for them.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/epilogue/look_up.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

/// The table in four registers.
class Table {
 public:
  explicit Table(const LookupTable& table) {
    for (std::size_t i = 0; i < 4; ++i) quarters_[i] = hn::LoadU(kU8, &table.bytes[64 * i]);
  }

  HWY_INLINE void apply(const std::uint8_t* input, std::uint8_t* output, std::int64_t count) const {
    for (std::int64_t i = 0; i < count; i += 64) {
      const U8s index = load_up_to(kU8, input + i, count - i);
      const U8s low{_mm512_permutex2var_epi8(quarters_[0].raw, index.raw, quarters_[1].raw)};
      const U8s high{_mm512_permutex2var_epi8(quarters_[2].raw, index.raw, quarters_[3].raw)};
      store_up_to(hn::IfThenElse(hn::Ge(index, hn::Set(kU8, 128)), high, low), kU8, output + i, count - i);
    }
  }

 private:
  U8s quarters_[4];
};

#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

/// A shuffle looks up one line of 16 entries, and gives zero for a negative index. Each half of the table is
/// 8 lines, each stored XORed with the line before. The index is lowered by 16 from line to line, so the XOR
/// of all the lookups telescopes to the entry in the index's own line.
class Table {
 public:
  explicit Table(const LookupTable& table) : table_(table) {
    for (std::size_t line = 0; line < 16; ++line) {
      lines_[line] = hn::LoadDup128(kU8, &table.bytes[16 * line]);
      if (line % 8 != 0)
        lines_[line] = hn::Xor(lines_[line], hn::LoadDup128(kU8, &table.bytes[16 * line - 16]));
    }
  }

  HWY_INLINE void apply(const std::uint8_t* input, std::uint8_t* output, std::int64_t count) const {
    constexpr std::int64_t kBytes = hn::MaxLanes(kU8);
    std::int64_t i = 0;
    for (; i + kBytes <= count; i += kBytes) hn::StoreU(entries(hn::LoadU(kU8, input + i)), kU8, output + i);
    if (HWY_TARGET <= HWY_AVX3 && i < count)
      return hn::StoreN(entries(hn::LoadN(kU8, input + i, count - i)), kU8, output + i, count - i);
    for (; i < count; ++i) output[i] = table_.bytes[input[i]];
  }

 private:
  HWY_INLINE U8s entries(U8s bytes) const {
    U8s index = hn::And(bytes, hn::Set(kU8, 127));
    U8s low = hn::Zero(kU8);
    U8s high = low;
    HWY_UNROLL(8)
    for (int line = 0; line < 8; ++line, index = hn::Sub(index, hn::Set(kU8, 16))) {
      low = hn::Xor(low, hn::TableLookupBytesOr0(lines_[line], index));
      high = hn::Xor(high, hn::TableLookupBytesOr0(lines_[8 + line], index));
    }
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(kU8, 128)), high, low);
  }

  U8s lines_[16];
  const LookupTable& table_;
};

#else

class Table {
 public:
  explicit Table(const LookupTable& table) : table_(table) {}

  void apply(const std::uint8_t* input, std::uint8_t* output, std::int64_t count) const {
    for (std::int64_t i = 0; i < count; ++i) output[i] = table_.bytes[input[i]];
  }

 private:
  const LookupTable& table_;
};

#endif

}  // namespace

void look_up_each_row(const LookupTable& entries, const std::uint8_t* input, std::uint8_t* output,
                      std::int64_t stride, std::int64_t rows, std::int64_t columns) {
  const Table table(entries);
  for (std::int64_t row = 0; row < rows; ++row)
    table.apply(input + row * stride, output + row * stride, columns);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(look_up_each_row);

void look_up(const LookupTable& table, const std::uint8_t* input, std::uint8_t* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(look_up_each_row)(table, input, output, 0, 1, count);
}

void look_up_rows(const LookupTable& table, std::uint8_t* bytes, std::int64_t stride, std::int64_t rows,
                  std::int64_t columns) {
  if (stride == columns) return look_up(table, bytes, bytes, rows * columns);
  HWY_DYNAMIC_DISPATCH(look_up_each_row)(table, bytes, bytes, stride, rows, columns);
}

}  // namespace blocq
#endif
