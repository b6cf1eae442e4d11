#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "runtime/session/model.h"

// The compiled files that living sessions were loaded from, so that a later session can share the weights.
namespace blocq {

struct CompiledFileKey {
  std::uint64_t checksum = 0;
  /// As in SharedBytes. A session must not come to depend on a mapped file that it was not given.
  std::array<std::uint64_t, 2> mapped_file{};

  bool operator==(const CompiledFileKey&) const = default;
};

/// A model of that file whose weights are packed as these options need, or null.
std::shared_ptr<const Model> find_loaded(const CompiledFileKey& file, const Options& options);
/// Does not keep the model alive.
void remember_loaded(const CompiledFileKey& file, const std::shared_ptr<const Model>& model);

}  // namespace blocq
