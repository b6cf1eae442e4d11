#pragma once

#include <complex>
#include <cstdint>
#include <vector>
#include "base/memory_budget.h"

namespace blocq {

using Complex = std::complex<double>;

/// The discrete Fourier transform of one positive length, in O(n log n) for any n.
class Fourier {
 public:
  explicit Fourier(std::int64_t length);

  /// In place. `values` has the length given, and its spare capacity is reused from call to call.
  void forward(std::vector<Complex>& values) const;
  void inverse(std::vector<Complex>& values) const;

 private:
  void radix2(std::vector<Complex>& values) const;
  void mixed_radix(std::vector<Complex>& values) const;

  std::size_t length_;
  /// The prime factors of a length that is no power of two, if all are small. Otherwise empty.
  std::vector<std::size_t> radices_;
  MemoryCharge tables_;
  std::vector<Complex> twiddles_;
  /// For Bluestein's algorithm, which turns a transform whose length has a large prime factor into a
  /// convolution.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace blocq
