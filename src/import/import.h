#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_budget.h"
#include "ir/graph.h"

namespace blocq {

class LentConstants;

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
  /// Initializers that are listed as inputs too, and are to be inputs and not constants.
  std::set<std::string> fed_initializers;
  /// The elements of initializers that a host holds in memory.
  const LentConstants* lent = nullptr;
};

/// Reads an ONNX model into a verified graph that does not refer to `bytes`, unless they are handed over.
/// Graph::sources has the main graph's nodes in the file's order. The caller puts the file's name in front of
/// errors. Nodes that no output needs are left out. `overridable`, unless it is null, gets the inputs that
/// have an initializer as their default.
Graph import_onnx(std::span<const std::byte> bytes, const ImportOptions& options = {},
                  std::vector<ValueInfo>* overridable = nullptr);
/// The same from ONNX's text syntax.
Graph import_onnx_text(std::string_view text);

}  // namespace blocq
