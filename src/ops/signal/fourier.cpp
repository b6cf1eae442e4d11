#include "ops/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "base/text.h"

namespace blocq {
namespace {

/// The tables of a longer transform would take several gigabytes.
constexpr std::int64_t kMaxLength = std::int64_t{1} << 24;

/// e^(-2 pi i part / whole).
Complex turn(std::size_t part, std::size_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

/// The prime factors of `length`. Empty if one is larger than 7.
std::vector<std::size_t> small_prime_factors(std::size_t length) {
  std::vector<std::size_t> factors;
  for (const std::size_t prime : {2, 3, 5, 7}) {
    for (; length % prime == 0; length /= prime) factors.push_back(prime);
  }
  return length == 1 ? factors : std::vector<std::size_t>();
}

}  // namespace

Fourier::Fourier(std::int64_t length) : length_(length) {
  if (length > kMaxLength) fail("a transform of length ", length, " is past the limit of ", kMaxLength);
  if (!std::has_single_bit(length_)) radices_ = small_prime_factors(length_);
  if (!radices_.empty()) {
    // The twiddles and two lines of values.
    tables_.add(3 * length_ * sizeof(Complex));
    for (std::size_t i = 0; i < length_; ++i) twiddles_.push_back(turn(i, length_));
    return;
  }
  const std::size_t padded = std::has_single_bit(length_) ? length_ : std::bit_ceil(2 * length_ - 1);
  // The twiddles and one line of values, and for Bluestein's algorithm the filter and the chirp.
  tables_.add((padded / 2 + padded + (padded == length_ ? 0 : padded + length_)) * sizeof(Complex));
  for (std::size_t i = 0; i < padded / 2; ++i) twiddles_.push_back(turn(i, padded));
  if (padded == length_) return;
  filter_.resize(padded);
  for (std::size_t i = 0; i < length_; ++i) {
    chirp_.push_back(turn(i * i % (2 * length_), 2 * length_));
    filter_[i] = filter_[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
  }
  radix2(filter_);
}

void Fourier::forward(std::vector<Complex>& values) const {
  if (!radices_.empty()) return mixed_radix(values);
  if (chirp_.empty()) return radix2(values);
  for (std::size_t i = 0; i < length_; ++i) values[i] *= chirp_[i];
  values.resize(filter_.size());
  radix2(values);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::conj(values[i] * filter_[i]);
  radix2(values);
  values.resize(length_);
  for (std::size_t i = 0; i < length_; ++i) values[i] = std::conj(values[i]) * chirp_[i];
}

void Fourier::inverse(std::vector<Complex>& values) const {
  for (Complex& value : values) value = std::conj(value);
  forward(values);
  for (Complex& value : values) value = std::conj(value) / static_cast<double>(length_);
}

// Stockham's algorithm. Each pass goes from one half of `values` to the other, and cuts each of `done`
// interleaved transforms into `radix` shorter ones.
void Fourier::mixed_radix(std::vector<Complex>& values) const {
  values.resize(2 * length_);
  Complex* from = values.data();
  Complex* to = from + length_;
  for (std::size_t done = 1; const std::size_t radix : radices_) {
    const std::size_t apart = length_ / radix;
    for (std::size_t first = 0; first < apart; first += done) {
      for (std::size_t k = 0; k < radix; ++k) {
        for (std::size_t i = 0; i < done; ++i) {
          Complex sum = from[first + i];
          for (std::size_t j = 1, angle = 0; j < radix; ++j) {
            angle += angle + k < radix ? k : k - radix;
            sum += from[first + i + j * apart] * twiddles_[angle * apart];
          }
          to[first * radix + k * done + i] = sum * twiddles_[first * k];
        }
      }
    }
    std::swap(from, to);
    done *= radix;
  }
  if (from != values.data()) std::copy_n(from, length_, values.data());
  values.resize(length_);
}

void Fourier::radix2(std::vector<Complex>& values) const {
  const std::size_t size = values.size();
  for (std::size_t i = 1, reversed = 0; i < size; ++i) {
    std::size_t bit = size / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (std::size_t half = 1; half < size; half *= 2) {
    const std::size_t step = size / (2 * half);
    for (std::size_t start = 0; start < size; start += 2 * half) {
      for (std::size_t i = 0; i < half; ++i) {
        const Complex odd = values[start + half + i] * twiddles_[i * step];
        values[start + half + i] = values[start + i] - odd;
        values[start + i] += odd;
      }
    }
  }
}

}  // namespace blocq
