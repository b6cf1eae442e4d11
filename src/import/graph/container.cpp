#include "import/graph/container.h"

#include "base/text.h"

namespace blocq {

std::string describe(const Container& container) {
  if (container.is_tensor()) return "a tensor";
  return str(container.optional ? "an optional " : "a ", container.sequence ? "sequence of " : "tensor of ",
             container.item_type);
}

}  // namespace blocq
