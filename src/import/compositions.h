#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "import/emitter.h"
#include "ir/registry.h"

// The com.microsoft operators that are compositions of standard ones, so that later passes see only those.
namespace blocq {

struct CompositionCall;

struct Composition {
  std::string_view type;
  std::size_t max_inputs;
  ValueIds (*expand)(CompositionCall& call);
};

std::span<const Composition> compositions();
/// Null if there is none.
const Composition* find_composition(std::string_view type);

/// Emits the standard operators for `spec`.
ValueIds expand_composition(Emitter& emit, const OpSpec& spec, const ValueIds& inputs);

}  // namespace blocq
