#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/file.h"
#include "ir/graph.h"

namespace blocq {

/// Whether the bytes start as a compiled file does, even a cut one.
bool looks_compiled(std::span<const std::byte> bytes);

/// Whether a file that starts so is a compiled one whose weights are used where they lie.
bool asks_to_be_mapped(std::span<const std::byte> start);

/// The checksum that a compiled file states, which tells it from others. Only check_intact() verifies it.
std::uint64_t stated_checksum(std::span<const std::byte> bytes);
/// Refuses a cut, altered or newer file with the cause, as read_compiled() does.
void check_intact(std::span<const std::byte> bytes);

/// Takes a partitioned graph that is not legalized. The bytes are the same on every CPU.
std::vector<std::byte> write_compiled(const Graph& graph);

/// Returns a verified graph. Its constants view `file` if that has an owner, and are copies otherwise.
/// The caller puts the file's name in front of errors.
Graph read_compiled(const SharedBytes& file);

}  // namespace blocq
