#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/memory_budget.h"
#include "ir/graph.h"

namespace blocq {

struct ImportOptions {
  /// Where the model's file is, for external data. Empty for a model given as bytes.
  std::optional<std::filesystem::path> path;
  /// For hosts that ask what Blocq would take: a node that cannot be imported becomes an operator that cannot
  /// run, with the cause as its reason, instead of an error.
  bool keep_unsupported = false;
  /// Hands the bytes over, if they came from read_file(): large constants then stay where they are, and each
  /// gives its pages back when it is dropped. The caller must not read the bytes afterwards.
  std::shared_ptr<const void> owner;
  /// For all sparse tensors together, once they are dense.
  std::uint64_t memory_limit = kNoMemoryLimit;
};

/// Reads an ONNX model into a verified graph that does not refer to `bytes`, unless they are handed over.
/// Graph::sources has the main graph's nodes in the file's order. The caller puts the file's name in front of
/// errors.
Graph import_onnx(std::span<const std::byte> bytes, const ImportOptions& options = {});
/// The same from ONNX's text syntax.
Graph import_onnx_text(std::string_view text);

}  // namespace blocq
