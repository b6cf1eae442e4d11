#pragma once

#include <cstdint>

namespace blocq::compiled {

/// What precedes an attribute's value in a file. The numbers are part of the format.
enum class AttributeKind : std::uint8_t {
  Integer = 0,
  Float = 1,
  String = 2,
  Integers = 3,
  Floats = 4,
  Strings = 5,
  Tensor = 6,
  Graph = 7
};

}  // namespace blocq::compiled
