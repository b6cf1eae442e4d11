#include "rewrite/graph_view.h"

#include <algorithm>

namespace blocq {

bool is_any(const Op& op, std::initializer_list<std::string_view> types) {
  return op.spec().domain.empty() && std::ranges::find(types, op.spec().type) != types.end();
}

std::int64_t integer_attribute(const Node& node, std::string_view name, std::int64_t otherwise) {
  return node.op->spec().attributes.get(name, otherwise);
}

float float_attribute(const Node& node, std::string_view name, float otherwise) {
  return node.op->spec().attributes.get(name, otherwise);
}

const Node* GraphView::producer(ValueId value, std::string_view type) const {
  const Node* node = producer(value);
  return node && node->op->is(type) ? node : nullptr;
}

int GraphView::position(ValueId value) const {
  return producer(value) ? links_[value].producer->position : -1;
}

int GraphView::output_count(ValueId value) const {
  return value == kNoValue ? 0
                           : static_cast<int>(std::ranges::count(links_[value].uses, nullptr, &Use::node));
}

std::vector<const Node*> GraphView::some_users(ValueId value) const {
  constexpr std::size_t kMaxUses = 32;
  std::vector<const Node*> users;
  if (value == kNoValue) return users;
  const auto& uses = links_[value].uses;
  for (std::size_t i = 0; i < std::min(uses.size(), kMaxUses); ++i) {
    const Slot* user = uses[i].node;
    if (user && !user->removed && std::ranges::find(users, user) == users.end()) users.push_back(user);
  }
  return users;
}

ValueId GraphView::derived(ValueId source, const std::string& how) const {
  const auto found = derived_.find({source, how});
  return found != derived_.end() && constant(found->second) ? found->second : kNoValue;
}

}  // namespace blocq
