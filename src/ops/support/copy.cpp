#include "ops/support/copy.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/parallel.h"
#include "ops/support/walk.h"
#include "simd/transpose.h"

namespace blocq {
namespace {

/// Bytes of copying that are worth a thread.
constexpr std::int64_t kByteGrain = 32768;

// Indices into Walk::Offsets.
constexpr std::size_t kInput = 0;
constexpr std::size_t kOutput = 1;

/// Pieces of `bytes` bytes each, with steps in bytes.
struct Pieces {
  const std::byte* input;
  std::int64_t input_step;
  std::byte* output;
  std::int64_t output_step;
  std::int64_t bytes;
  std::int64_t count;
};

/// For pieces of `Word` to twice as many bytes: two overlapping moves cost far less than a call to memcpy.
template <std::int64_t Word>
void copy_short(Pieces pieces) {
  const std::int64_t last = pieces.bytes - Word;
  for (std::int64_t i = 0; i < pieces.count; ++i) {
    const std::byte* from = pieces.input + i * pieces.input_step;
    std::byte* to = pieces.output + i * pieces.output_step;
    std::memcpy(to, from, Word);
    if (last > 0) std::memcpy(to + last, from + last, Word);
  }
}

/// Fills adjacent pieces with one value, doubling the filled part up to a size that stays in the cache.
void repeat(const Pieces& pieces) {
  const std::int64_t total = pieces.bytes * pieces.count;
  if (pieces.bytes == 1) {
    std::memset(pieces.output, std::to_integer<int>(*pieces.input), total);
    return;
  }
  std::memcpy(pieces.output, pieces.input, pieces.bytes);
  std::int64_t chunk = pieces.bytes;
  for (std::int64_t filled = chunk; filled < total;) {
    std::memcpy(pieces.output + filled, pieces.output, std::min(chunk, total - filled));
    filled += chunk;
    if (chunk < 4096) chunk = filled;
  }
}

void copy_pieces(const Pieces& pieces) {
  const bool adjacent = pieces.output_step == pieces.bytes;
  if (adjacent && pieces.input_step == pieces.bytes) {
    std::memcpy(pieces.output, pieces.input, pieces.bytes * pieces.count);
    return;
  }
  if (adjacent && pieces.input_step == 0 && pieces.count > 16) return repeat(pieces);
  if (pieces.bytes < 2) return copy_short<1>(pieces);
  if (pieces.bytes < 4) return copy_short<2>(pieces);
  if (pieces.bytes < 8) return copy_short<4>(pieces);
  if (pieces.bytes < 16) return copy_short<8>(pieces);
  if (pieces.bytes < 32) return copy_short<16>(pieces);
  if (pieces.bytes <= 64) return copy_short<32>(pieces);
  for (std::int64_t i = 0; i < pieces.count; ++i) {
    std::memcpy(pieces.output + i * pieces.output_step, pieces.input + i * pieces.input_step, pieces.bytes);
  }
}

/// For a walk whose rows are contiguous in the output, while axis `position` is contiguous in the input.
void copy_transposed(Walk& walk, std::size_t position, std::int64_t element, const std::byte* input,
                     std::byte* output) {
  const Walk::Axis columns = walk.take_axis(position);
  const Walk::Axis rows = walk.take_axis(0);
  const std::int64_t row_step = rows.steps[kInput];
  const std::int64_t column_step = columns.steps[kOutput];
  // Threads share out the matrices, and bands along their longer side.
  const std::int64_t side =
      std::max<std::int64_t>(1, kByteGrain / 64 / std::min(rows.size, columns.size)) * 64;
  const bool tall = rows.size >= columns.size;
  const std::int64_t bands = divide_up(tall ? rows.size : columns.size, side);
  const std::int64_t band_bytes = rows.size * columns.size * element / bands;
  const auto copy_band = [&](std::int64_t from, std::int64_t to, std::int64_t band) {
    const std::int64_t row = tall ? band * side : 0;
    const std::int64_t column = tall ? 0 : band * side;
    simd::transpose(element, tall ? std::min(side, rows.size - row) : rows.size,
                    tall ? columns.size : std::min(side, columns.size - column),
                    input + (from + row * row_step + column) * element, row_step,
                    output + (to + column * column_step + row) * element, column_step);
  };
  const auto copy_bands = [&](std::int64_t begin, std::int64_t end) {
    walk.for_each_run(begin / bands, divide_up(end, bands), [&](const Walk::Run& run) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const std::int64_t first = (run.index + i) * bands;
        for (std::int64_t band = std::max(begin, first); band < std::min(end, first + bands); ++band) {
          copy_band(run.offsets[kInput] + i * walk.steps()[kInput],
                    run.offsets[kOutput] + i * walk.steps()[kOutput], band - first);
        }
      }
    });
  };
  parallel_for(walk.size() * bands, divide_up(kByteGrain, band_bytes), copy_bands);
}

}  // namespace

void copy_strided(std::size_t element_bytes, std::span<const std::int64_t> sizes, const void* input,
                  const PerAxis& input_strides, void* output, const PerAxis& output_strides) {
  Walk walk(sizes, {input_strides, output_strides});
  if (walk.size() == 0) return;
  const auto element = static_cast<std::int64_t>(element_bytes);
  const auto* from = static_cast<const std::byte*>(input);
  auto* to = static_cast<std::byte*>(output);

  const Walk::Axis row = walk.axes()[0];
  std::int64_t piece = element;
  if (row.steps[kOutput] == 1 && row.steps[kInput] == 1) {
    if (walk.axes().size() > 1 && row.size * element < kByteGrain) piece *= walk.take_axis(0).size;
  } else if (row.steps[kOutput] == 1 && row.steps[kInput] != 0) {
    for (std::size_t position = 1; position < walk.axes().size(); ++position) {
      const Walk::Axis& axis = walk.axes()[position];
      if (axis.steps[kInput] == 1 && axis.size * row.size >= 64) {
        return copy_transposed(walk, position, element, from, to);
      }
    }
  }
  walk.in_parallel(divide_up(kByteGrain, piece), [&](const Walk::Run& run) {
    copy_pieces({from + run.offsets[kInput] * element, walk.steps()[kInput] * element,
                 to + run.offsets[kOutput] * element, walk.steps()[kOutput] * element, piece, run.count});
  });
}

void copy_elements(const Tensor& input, Tensor& output) {
  parallel_for(static_cast<std::int64_t>(output.byte_size()), kByteGrain,
               [&](std::int64_t begin, std::int64_t end) {
                 std::memcpy(output.data<std::byte>() + begin, input.data<std::byte>() + begin, end - begin);
               });
}

void broadcast_into(const Tensor& input, Tensor& output) {
  copy_strided(element_size(output.type()), output.shape(), input.data(),
               broadcast_strides(input.shape(), output.rank()), output.data(), strides_of(output.shape()));
}

void fill(Tensor& output, const void* value) {
  copy_strided(element_size(output.type()), std::array{output.size()}, value, {0}, output.data(), {1});
}

void transpose_into(const Tensor& input, std::span<const std::int64_t> permutation, Tensor& output) {
  const PerAxis strides = strides_of(input.shape());
  PerAxis permuted{};
  for (std::size_t axis = 0; axis < permutation.size(); ++axis) permuted[axis] = strides[permutation[axis]];
  copy_strided(element_size(input.type()), output.shape(), input.data(), permuted, output.data(),
               strides_of(output.shape()));
}

Tensor transposed(const Tensor& input, std::span<const std::int64_t> permutation) {
  Shape shape;
  for (const std::int64_t axis : permutation) shape.push_back(input.shape()[axis]);
  Tensor output(input.type(), std::move(shape));
  transpose_into(input, permutation, output);
  return output;
}

}  // namespace blocq
