#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace blocq {

/// What a file that is not an ONNX model looks like, such as "a web page". Empty if nothing fits.
std::string_view guess_file_kind(std::span<const std::byte> bytes);

}  // namespace blocq
