#include "import/lent_constants.h"

#include <functional>
#include <utility>

namespace blocq {

const std::span<const std::byte>* LentConstants::find(const std::string& name) const {
  const auto found = bytes_.find(name);
  return found == bytes_.end() ? nullptr : &found->second;
}

bool LentConstants::end_loan(Graph& graph) {
  std::map<const std::byte*, const std::byte*> starts_by_end;
  for (const auto& [name, bytes] : bytes_) starts_by_end.emplace(bytes.data() + bytes.size(), bytes.data());
  for (Value& value : graph.values) {
    const auto* data = value.constant.data<std::byte>();
    const auto range = starts_by_end.upper_bound(data);
    if (range != starts_by_end.end() && !std::less<>()(data, range->second))
      value.constant = value.constant.clone();
  }
  return std::exchange(loan_, nullptr).use_count() <= 1;
}

}  // namespace blocq
