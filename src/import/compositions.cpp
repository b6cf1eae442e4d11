#include "import/compositions.h"

#include <algorithm>
#include <vector>

#include "import/compositions/call.h"

namespace blocq {
namespace {

std::vector<Composition>& registry() {
  static std::vector<Composition> all;
  return all;
}

}  // namespace

CompositionRegistration::CompositionRegistration(std::initializer_list<Composition> family) {
  registry().insert(registry().end(), family);
}

std::span<const Composition> compositions() { return registry(); }

const Composition* find_composition(std::string_view type, std::string_view domain) {
  const auto found = std::ranges::find_if(registry(), [&](const Composition& composition) {
    return composition.type == type && composition.domain == domain;
  });
  return found == registry().end() ? nullptr : &*found;
}

ValueIds expand_composition(Emitter& emit, const OpSpec& spec, const ValueIds& inputs) {
  const Composition& composition = *find_composition(spec.type, spec.domain);
  if (inputs.size() > composition.max_inputs)
    fail("it has ", inputs.size(), " inputs, but takes at most ", composition.max_inputs);
  CompositionCall call{emit, spec, OpReader(spec), inputs};
  ValueIds outputs = composition.expand(call);
  call.reader.check_all_read();
  return outputs;
}

}  // namespace blocq
