#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Photo {
  int width = 0;
  int height = 0;
  /// Red, green and blue for each pixel, row by row.
  std::vector<std::uint8_t> pixels;
};

/// Reads a PNG or JPEG file.
Photo read_photo(const std::string& path);
