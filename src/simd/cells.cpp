#include "simd/cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

/// A vector's worth of units, or the last few.
struct Units {
  std::int64_t first;
  std::int64_t count;

  HWY_INLINE Vector of(const float* row) const {
    return count == kLanes ? load(row + first) : hn::LoadN(kFloats, row + first, count);
  }
  HWY_INLINE void set(float* row, Vector value) const {
    count == kLanes ? store(value, row + first) : hn::StoreN(value, kFloats, row + first, count);
  }
};

template <class Visit>
HWY_INLINE void for_each_vector(std::int64_t size, Visit visit) {
  std::int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) visit(Units{first, kLanes});
  if (first < size) visit(Units{first, size - first});
}

HWY_INLINE Vector bounded(Vector x, float bound) { return clip(x, splat(-bound), splat(bound)); }

// Each loop has one activation, since the CPU can overlap more iterations of a short loop.
HWY_FLATTEN void open_gates(const CellRows& given, std::int64_t first, std::int64_t count) {
  const CellRows rows = given;
  for_each_vector(count, [&](Units units) HWY_ATTR {
    units.set(rows.sums + first,
              sigmoid(bounded(units.of(rows.projected + first) + units.of(rows.sums + first), rows.clip)));
  });
}

HWY_FLATTEN void lstm(const CellRows& given, const float* peepholes, float* cell) {
  const CellRows rows = given;
  const std::int64_t size = rows.size;
  float* input = rows.sums;
  float* output = input + size;
  float* forget = output + size;
  const auto open_with_peephole = [&](float* gate) HWY_ATTR {
    for_each_vector(size, [&](Units units) HWY_ATTR {
      units.set(gate, hn::MulAdd(units.of(peepholes + (gate - input)), units.of(cell), units.of(gate)));
    });
    open_gates(rows, gate - input, size);
  };
  if (peepholes) {
    open_with_peephole(input);
    open_with_peephole(forget);
  } else {
    open_gates(rows, 0, 3 * size);
  }
  for_each_vector(size, [&](Units units) HWY_ATTR {
    const Vector candidate =
        tanh(bounded(units.of(rows.projected + 3 * size) + units.of(rows.sums + 3 * size), rows.clip));
    units.set(cell, hn::MulAdd(units.of(input), candidate, units.of(forget) * units.of(cell)));
  });
  if (peepholes) open_with_peephole(output);
  for_each_vector(
      size, [&](Units units) HWY_ATTR { units.set(rows.hidden, units.of(output) * tanh(units.of(cell))); });
}

HWY_FLATTEN void gru(const CellRows& given, const float* reset_bias) {
  const CellRows rows = given;
  const std::int64_t size = rows.size;
  for_each_vector(size, [&](Units units) HWY_ATTR {
    Vector sum = units.of(rows.sums + 2 * size);
    if (reset_bias) sum = (sum + units.of(reset_bias)) * units.of(rows.sums + size);
    const Vector candidate = tanh(bounded(units.of(rows.projected + 2 * size) + sum, rows.clip));
    const Vector update = units.of(rows.sums);
    units.set(rows.hidden, hn::MulAdd(update, units.of(rows.hidden), (splat(1) - update) * candidate));
  });
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(lstm);
HWY_EXPORT(open_gates);
HWY_EXPORT(gru);

void advance_lstm(const CellRows& rows, const float* peepholes, float* cell) {
  HWY_DYNAMIC_DISPATCH(lstm)(rows, peepholes, cell);
}

void open_gru_gates(const CellRows& rows) { HWY_DYNAMIC_DISPATCH(open_gates)(rows, 0, 2 * rows.size); }

void advance_gru(const CellRows& rows, const float* reset_bias) {
  HWY_DYNAMIC_DISPATCH(gru)(rows, reset_bias);
}

}  // namespace blocq::simd
#endif
