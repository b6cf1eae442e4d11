#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "base/parallel.h"
#include "ops/recurrent/params.h"

// The loop over time steps. The portable and the fast kernel share it, and differ only in how they multiply.
namespace blocq {

/// The whole tensors of a call. Those from `lengths` on may be null, except for the first output.
template <class T>
struct SweepTensors {
  /// The input's share of the gates, with each bias that the reset gate does not scale: a row of
  /// [directions][width] for each row of X.
  const T* projected = nullptr;
  const std::int64_t* lengths = nullptr;
  /// [directions][size], if and only if a GRU has linear_before_reset.
  const T* reset_bias = nullptr;
  const T* initial_hidden = nullptr;
  const T* initial_cell = nullptr;
  const T* peepholes = nullptr;
  /// Y, Y_h and Y_c.
  std::array<T*, 3> outputs{};
};

/// Scratch memory for one direction. It need not be initialized.
template <class T>
struct SweepMemory {
  /// [2][batch][size].
  T* states = nullptr;
  /// [batch][sums_stride].
  T* sums = nullptr;
  std::int64_t sums_stride = 0;
};

/// Sets at least these columns of SweepMemory::sums to `rows`, which is [batch][size], times the recurrent
/// weights. It leaves earlier columns alone.
template <class T>
using HiddenProduct = FunctionRef<void(const T* rows, Range columns)>;

/// Runs one direction over its sequences, without allocating. T is float or double.
template <class T>
void sweep(const RecurrentParams& params, const RecurrentSizes& sizes, std::int64_t direction,
           const SweepTensors<T>& tensors, const SweepMemory<T>& memory, HiddenProduct<T> multiply);

}  // namespace blocq
