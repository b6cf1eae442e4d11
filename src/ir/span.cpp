#include "ir/span.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"

namespace blocq {

bool is_part_of(const std::string& name, const SourceNode& source) {
  return name == source.name || name.starts_with(str(source.name, "_PART_"));
}

Span Span::part(int index) const { return {str(name, "_PART_", index), sources}; }

void Span::absorb(const Span& other) {
  std::vector<int> merged;
  std::ranges::set_union(sources, other.sources, std::back_inserter(merged));
  sources = std::move(merged);
}

}  // namespace blocq
