#include "ir/span.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"

namespace blocq {

Span Span::part(int index) const { return {str(name, "_PART_", index), sources}; }

void Span::absorb(const Span& other) {
  std::vector<int> merged;
  std::ranges::set_union(sources, other.sources, std::back_inserter(merged));
  sources = std::move(merged);
}

}  // namespace blocq
