#include "ir/span.h"

#include "base/text.h"

namespace blocq {

bool is_part_of(const std::string& name, const SourceNode& source) {
  return name == source.name || name.starts_with(str(source.name, "_PART_"));
}

Span Span::part(int index) const { return {str(name, "_PART_", index), sources}; }

}  // namespace blocq
