#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "blocq/tensor_file.h"

namespace blocq {

bool is_zip(std::span<const std::byte> bytes);
/// Reads each .npy member of a zip archive: stored or deflated, with or without zip64.
std::vector<NamedTensor> parse_npz(std::span<const std::byte> bytes);

}  // namespace blocq
