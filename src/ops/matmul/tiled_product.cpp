#include "ops/matmul/tiled_product.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/dtype.h"
#include "base/memory.h"
#include "ops/support/cast.h"
#include "simd/gemm.h"

namespace blocq {
namespace {

constexpr std::int64_t kTileRows = 128;
constexpr std::int64_t kMacsPerThread = 1 << 17;

Range piece(std::int64_t index, std::int64_t length, std::int64_t total) {
  return {index * length, std::min((index + 1) * length, total)};
}

/// Copies one line of a block. `zero_points` has a step of 0 or 1.
template <class T>
void read_line(const T* __restrict source, Offsets offsets, Range range, const std::int64_t* zero_points,
               std::int64_t zero_point_step, BlockElement<T>* __restrict line) {
  using Real = BlockElement<T>;
  const std::int64_t count = range.size();
  const auto common = static_cast<Real>(zero_points && zero_point_step == 0 ? *zero_points : 0);
  if (!offsets.table && offsets.stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) line[i] = static_cast<Real>(source[range.begin + i]) - common;
  } else {
    for (std::int64_t i = 0; i < count; ++i)
      line[i] = static_cast<Real>(source[offsets[range.begin + i]]) - common;
  }
  if (!zero_points || zero_point_step == 0) return;
  for (std::int64_t i = 0; i < count; ++i) line[i] -= static_cast<Real>(zero_points[range.begin + i]);
}

struct Tile {
  std::int64_t rows;
  std::int64_t columns;
  void* values;
  std::int64_t stride;
};

void multiply_floats(const Block& left, const Block& right, std::int64_t depth, const Tile& tile, bool add) {
  simd::gemm({.m = tile.rows,
              .n = tile.columns,
              .k = depth,
              .a = static_cast<const float*>(left.values),
              .a_stride = left.stride,
              .b = static_cast<const float*>(right.values),
              .b_stride = right.stride,
              .b_transposed = right.along_depth,
              .c = static_cast<float*>(tile.values),
              .c_stride = tile.stride,
              .beta = add ? 1.0F : 0.0F});
}

template <class T>
void multiply_wide(const Block& left, const Block& right, std::int64_t depth, const Tile& tile, bool add) {
  const std::int64_t column_step = right.along_depth ? right.stride : 1;
  const std::int64_t depth_step = right.along_depth ? 1 : right.stride;
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    T* sums = static_cast<T*>(tile.values) + row * tile.stride;
    if (!add) std::fill_n(sums, tile.columns, 0);
    for (std::int64_t k = 0; k < depth; ++k) {
      const T factor = static_cast<const T*>(left.values)[row * left.stride + k];
      const T* others = static_cast<const T*>(right.values) + k * depth_step;
      for (std::int64_t column = 0; column < tile.columns; ++column)
        sums[column] += factor * others[column * column_step];
    }
  }
}

void multiply_integers(const Block& left, const Block& right, std::int64_t depth, const Tile& tile, bool add,
                       float* partial) {
  multiply_floats(left, right, depth, {tile.rows, tile.columns, partial, tile.columns}, false);
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    // Unsigned, since ONNX lets the 32-bit sum wrap.
    std::uint32_t* sums = static_cast<std::uint32_t*>(tile.values) + row * tile.stride;
    const float* terms = partial + row * tile.columns;
    if (!add) std::fill_n(sums, tile.columns, 0);
    for (std::int64_t column = 0; column < tile.columns; ++column) {
      sums[column] += static_cast<std::uint32_t>(static_cast<std::int32_t>(terms[column]));
    }
  }
}

/// One thread's buffers, and the loop over the reduced axis.
class TileWorker {
 public:
  TileWorker(const Product& product, BlockReader left, BlockReader right, Tensor& sums)
      : product_(product), left_(left), right_(right), sums_(sums) {
    const auto rows = static_cast<std::size_t>(std::min(product.rows, kTileRows));
    const auto columns = static_cast<std::size_t>(std::min(product.columns, kMaxBlockSide));
    const std::size_t line_bytes = std::min(product.depth, kMaxBlockSide) * element_size(sums.type());
    left_buffer_ = allocate(rows * line_bytes);
    right_buffer_ = allocate(columns * line_bytes);
    if (sums.type() == DType::Int32) partial_.resize(rows * columns);
  }

  void compute(std::int64_t item, Range rows, Range columns) {
    const std::int64_t first = (item * product_.rows + rows.begin) * product_.columns + columns.begin;
    const Tile tile{rows.size(), columns.size(), sums_.data<std::byte>() + first * element_size(sums_.type()),
                    product_.columns};
    for (std::int64_t run = 0; run * kMaxBlockSide < product_.depth; ++run) {
      const Range depth = piece(run, kMaxBlockSide, product_.depth);
      const Block left = left_({item, rows, depth, true, left_buffer_.get()});
      const Block right = right_({item, columns, depth, false, right_buffer_.get()});
      if (sums_.type() == DType::Int32) {
        multiply_integers(left, right, depth.size(), tile, run > 0, partial_.data());
      } else if (sums_.type() == DType::Float64) {
        multiply_wide<double>(left, right, depth.size(), tile, run > 0);
      } else if (sums_.type() == DType::UInt64) {
        multiply_wide<std::uint64_t>(left, right, depth.size(), tile, run > 0);
      } else {
        multiply_floats(left, right, depth.size(), tile, run > 0);
      }
    }
  }

 private:
  const Product& product_;
  BlockReader left_;
  BlockReader right_;
  Tensor& sums_;
  std::shared_ptr<std::byte> left_buffer_;
  std::shared_ptr<std::byte> right_buffer_;
  std::vector<float> partial_;
};

}  // namespace

void multiply(const Product& product, BlockReader left, BlockReader right, Tensor& sums) {
  if (sums.size() == 0) return;
  if (product.depth == 0) {
    std::memset(sums.data(), 0, sums.byte_size());
    return;
  }
  const std::int64_t row_tiles = divide_up(product.rows, kTileRows);
  const std::int64_t column_tiles = divide_up(product.columns, kMaxBlockSide);
  const std::int64_t tiles = sums.size() / (product.rows * product.columns) * row_tiles * column_tiles;
  const std::int64_t tile_macs =
      std::min(product.rows, kTileRows) * std::min(product.columns, kMaxBlockSide) * product.depth;
  parallel_for(tiles, divide_up(kMacsPerThread, tile_macs), [&](std::int64_t begin, std::int64_t end) {
    TileWorker worker(product, left, right, sums);
    for (std::int64_t tile = begin; tile < end; ++tile) {
      worker.compute(tile / (row_tiles * column_tiles),
                     piece(tile / column_tiles % row_tiles, divide_up(product.rows, row_tiles), product.rows),
                     piece(tile % column_tiles, kMaxBlockSide, product.columns));
    }
  });
}

DType product_type(DType type) { return is_floating(type) ? computing_type(type) : DType::UInt64; }

Block Matrix::operator()(const BlockRequest& request) const {
  const bool along_depth = request.must_run_along_depth || free.table || free.stride != 1;
  const Offsets across = along_depth ? free : depth;
  const Offsets along = along_depth ? depth : free;
  const Range lines = along_depth ? request.free : request.depth;
  const Range span = along_depth ? request.depth : request.free;
  Block block{request.buffer, span.size(), along_depth};
  visit_factor(values, [&]<class T>(const T* elements) {
    if (std::is_same_v<T, BlockElement<T>> && !across.table && !along.table && along.stride == 1) {
      block = {elements + origin + across[lines.begin] + span.begin, across.stride, along_depth};
      return;
    }
    auto* line = static_cast<BlockElement<T>*>(request.buffer);
    for (std::int64_t i = lines.begin; i < lines.end; ++i, line += span.size()) {
      const std::int64_t* zeros =
          zero_points && along_depth ? zero_points + i * zero_point_step : zero_points;
      read_line(elements + origin + across[i], along, span, zeros, along_depth ? 0 : zero_point_step, line);
    }
  });
  return block;
}

Ints zero_points_of(const Tensor& zero_point) {
  return zero_point.defined() ? integers_of(zero_point) : Ints{0};
}

Matrix Weight::matrix(std::int64_t depth, const Ints& zero_points, std::int64_t first_channel) const {
  const std::int64_t step = zero_points.size() == 1 ? 0 : 1;
  const std::int64_t* zeros = zero_points.data() + first_channel * step;
  if (channel_offsets.empty()) return {values, first_channel * depth, {depth}, {1}, zeros, step};
  return {values, 0,   {.table = channel_offsets.data() + first_channel}, {.table = depth_offsets.data()},
          zeros,  step};
}

}  // namespace blocq
