// Checks the emulator's four 8-bit tile products against a plain loop, so that its faults are not taken for
// Blocq's.
#include <immintrin.h>

#include <array>
#include <cstdint>
#include <cstdio>

namespace {

constexpr int kRows = 16;
constexpr int kRowBytes = 64;
using Bytes = std::array<std::uint8_t, kRows * kRowBytes>;

/// The operand of LDTILECFG, for three whole tiles.
struct alignas(64) TileShapes {
  std::array<std::uint8_t, 16> palette{1};
  std::array<std::uint16_t, 16> row_bytes{kRowBytes, kRowBytes, kRowBytes};
  std::array<std::uint8_t, 16> rows{kRows, kRows, kRows};
};

/// `multiply` adds tile 1 times tile 2 to tile 0.
template <class Left, class Right>
bool is_right(const char* name, void (*multiply)()) {
  Bytes left;
  Bytes right;
  // Odd steps go through every byte.
  for (int i = 0; i < kRows * kRowBytes; ++i) {
    left[i] = i * 37 + 11;
    right[i] = i * 101 + i / 256;
  }
  std::array<std::int32_t, kRows * kRows> sums{};
  // The compiler does not know that the tile instructions touch memory.
  asm volatile("" : : "r"(&left), "r"(&right), "r"(&sums) : "memory");
  _tile_zero(0);
  _tile_loadd(1, left.data(), kRowBytes);
  _tile_loadd(2, right.data(), kRowBytes);
  multiply();
  _tile_stored(0, sums.data(), kRowBytes);

  for (int i = 0; i < kRows * kRows; ++i) {
    std::int32_t expected = 0;
    for (int k = 0; k < kRowBytes; ++k) {
      expected += static_cast<Left>(left[i / kRows * kRowBytes + k]) *
                  static_cast<Right>(right[k / 4 * kRowBytes + i % kRows * 4 + k % 4]);
    }
    if (sums[i] != expected) {
      std::printf("%s gives %d for %d\n", name, sums[i], expected);
      return false;
    }
  }
  return true;
}

}  // namespace

int main() {
  static constexpr TileShapes kShapes;
  _tile_loadconfig(&kShapes);
  const int passed = is_right<std::int8_t, std::int8_t>("tdpbssd", [] { _tile_dpbssd(0, 1, 2); }) +
                     is_right<std::int8_t, std::uint8_t>("tdpbsud", [] { _tile_dpbsud(0, 1, 2); }) +
                     is_right<std::uint8_t, std::int8_t>("tdpbusd", [] { _tile_dpbusd(0, 1, 2); }) +
                     is_right<std::uint8_t, std::uint8_t>("tdpbuud", [] { _tile_dpbuud(0, 1, 2); });
  _tile_release();
  std::printf("%d of 4 passed\n", passed);
  return passed == 4 ? 0 : 1;
}
