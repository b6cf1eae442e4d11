#include "import/lent_constants.h"

#include <functional>
#include <map>
#include <ranges>
#include <utility>

namespace blocq {

std::optional<LentConstants::Loan> LentConstants::find(const std::string& name) const {
  const auto found = constants_.find(name);
  if (found == constants_.end()) return std::nullopt;
  return Loan{found->second.bytes, found->second.lasting ? for_good_ : for_the_load_};
}

bool LentConstants::end_loan(Graph& graph) {
  std::map<const std::byte*, const std::byte*> starts_by_end;
  for (const auto& [bytes, lasting] : std::views::values(constants_)) {
    if (!lasting) starts_by_end.emplace(bytes.data() + bytes.size(), bytes.data());
  }
  for (Value& value : graph.values) {
    const auto* data = value.constant.data<std::byte>();
    const auto range = starts_by_end.upper_bound(data);
    if (range != starts_by_end.end() && !std::less<>()(data, range->second))
      value.constant = value.constant.clone();
  }
  return std::exchange(for_the_load_, nullptr).use_count() <= 1;
}

}  // namespace blocq
