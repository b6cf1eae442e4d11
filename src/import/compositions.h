#pragma once

#include <span>
#include <string_view>

#include "import/emitter.h"
#include "ir/registry.h"

// Operators that import expands into others, so that later passes need not know them. Most are ONNX
// Runtime's. Each file of compositions/ defines one family.
namespace blocq {

struct CompositionCall;

struct Composition {
  std::string_view type;
  std::size_t max_inputs;
  ValueIds (*expand)(CompositionCall& call);
  std::string_view domain = kMicrosoftDomain;
};

/// One object of this type at namespace scope registers a file's compositions.
struct CompositionRegistration {
  CompositionRegistration(std::initializer_list<Composition> family);
};

/// In no particular order.
std::span<const Composition> compositions();
/// Null if there is none.
const Composition* find_composition(std::string_view type, std::string_view domain = kMicrosoftDomain);

/// Emits the expansion of `spec`, which must be a registered composition.
ValueIds expand_composition(Emitter& emit, const OpSpec& spec, const ValueIds& inputs);

}  // namespace blocq
