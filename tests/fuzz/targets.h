#pragma once

#include <cstddef>
#include <span>

// Each target takes any bytes. Refusing them with an Error is fine; any other exception is a finding.
namespace blocq::fuzz {

/// Loads an ONNX model, runs it offloaded and on the fallback, and compiles it and loads that.
void onnx(std::span<const std::byte> bytes);
/// Mends the header of a compiled file, so that the checksum lets it through, and loads and runs it.
void compiled(std::span<const std::byte> bytes);
/// Reads .npy, .npz or .pb.
void tensors(std::span<const std::byte> bytes);
/// Parses a layout string, and packs and unpacks with it.
void layout(std::span<const std::byte> bytes);

}  // namespace blocq::fuzz
