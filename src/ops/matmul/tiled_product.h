#pragma once

#include <cstdint>

#include "base/parallel.h"
#include "ir/op.h"

// The tiled matrix product under every portable conv, dense and matmul.
//
// Integers are multiplied as float32 too, which is exact while no sum passes 2^24: the reduced axis is cut
// into runs that short, and the runs are added up in int32.
namespace blocq {

/// No block has more lines than this along either axis.
inline constexpr std::int64_t kMaxBlockSide = 256;

/// A block of the left or right matrix, less its zero points. 64-bit types stay as they are, and others
/// become float32.
struct Block {
  const void* values = nullptr;
  std::int64_t stride = 0;
  /// Whether lines run along the reduced axis, as they must for the left factor.
  bool along_depth = true;
};

struct BlockRequest {
  std::int64_t item = 0;
  /// Rows of the left factor, or columns of the right one.
  Range free;
  Range depth;
  bool must_run_along_depth = false;
  /// Has room for the block, if it cannot be read in place.
  void* buffer = nullptr;
};

using BlockReader = FunctionRef<Block(const BlockRequest&)>;

// Bytes are multiplied in float32, which must add up one block's depth of their products exactly.
static_assert(kMaxBlockSide * 255 * 255 <= 1 << 24);

struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
};

/// Fills `sums`, seen as [items, rows, columns]: int32 for 8-bit data, else the factors' own type.
void multiply(const Product& product, BlockReader left, BlockReader right, Tensor& sums);

/// The type in which to multiply tensors that are not quantized. uint64 wraps as any other integer would.
DType product_type(DType type);

/// Where the indices of one axis lie in memory: a stride apart, or anywhere that a table says.
struct Offsets {
  std::int64_t stride = 0;
  const std::int64_t* table = nullptr;

  std::int64_t operator[](std::int64_t index) const { return table ? table[index] : index * stride; }
};

/// A factor that is stored as a matrix of uint8, int8, uint64, float32 or float64.
struct Matrix {
  const Tensor& values;
  std::int64_t origin = 0;
  Offsets free;
  Offsets depth;
  /// The zero point of free index i is `zero_points[i * zero_point_step]`. Null for floats.
  const std::int64_t* zero_points = nullptr;
  std::int64_t zero_point_step = 0;

  Block operator()(const BlockRequest& request) const;
};

/// The elements of a zero point, or one zero if it was left out.
Ints zero_points_of(const Tensor& zero_point);

/// A conv's or dense's weight as a matrix of [output channels, reduced elements].
struct Weight {
  Tensor values;
  Tensor zero_point;
  /// Both are empty if the matrix is row-major.
  Ints channel_offsets;
  Ints depth_offsets;

  /// The matrix from `first_channel` on. It borrows from this weight and from `zero_points`.
  Matrix matrix(std::int64_t depth, const Ints& zero_points, std::int64_t first_channel = 0) const;
};

/// Calls `visit` with the tensor's elements as one of Matrix's types.
template <class Visit>
void visit_factor(const Tensor& tensor, Visit visit) {
  switch (tensor.type()) {
    case DType::UInt8:
      return visit(tensor.data<std::uint8_t>());
    case DType::Int8:
      return visit(tensor.data<std::int8_t>());
    case DType::UInt64:
      return visit(tensor.data<std::uint64_t>());
    case DType::Float64:
      return visit(tensor.data<double>());
    default:
      return visit(tensor.data<float>());
  }
}

/// The type of a Block that is read from elements of type T.
template <class T>
using BlockElement = std::conditional_t<sizeof(T) == 8, T, float>;

}  // namespace blocq
