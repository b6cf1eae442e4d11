#include "rewrite/editor.h"

#include <algorithm>

namespace blocq {
namespace {

constexpr std::string_view kPartMark = "_PART_";
constexpr std::size_t kLookAhead = 8;

/// A node's members are separate allocations, which in a large graph have left the cache since the last pass.
void prefetch(const Node& node) {
  __builtin_prefetch(node.op.get());
  __builtin_prefetch(node.inputs.data());
  __builtin_prefetch(node.outputs.data());
  __builtin_prefetch(node.span.name.data());
  __builtin_prefetch(node.span.sources.data());
}

/// Moves a removed node's sources to its replacement. The shorter list joins the longer, and sorting waits
/// until the pass ends, so that fusing a long chain into one node does not take quadratic time.
void inherit(Span& heir, Span& removed) {
  if (heir.name.starts_with(str(removed.name, kPartMark))) heir.name = removed.name;
  if (heir.sources.size() < removed.sources.size()) heir.sources.swap(removed.sources);
  heir.sources.insert(heir.sources.end(), removed.sources.begin(), removed.sources.end());
  removed.sources = {};
}

}  // namespace

Editor::Editor(Graph& graph) : GraphView(graph) {
  links_.reserve(2 * graph.values.size());
  for (ValueId id = 0; id < value_count(); ++id) {
    add_links();
    if (constant(id)) links_[id].facts = declared_facts(graph.values[id]);
  }
  for (const ValueId id : graph.inputs) links_[id].facts = declared_facts(graph.values[id]);
  first_slots_.reserve(graph.nodes.size());
  pending_.reserve(graph.nodes.size());
  order_.reserve(graph.nodes.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (i + kLookAhead < graph.nodes.size()) prefetch(graph.nodes[i + kLookAhead]);
    Node& node = graph.nodes[i];
    if (node.span.name.find(kPartMark) != std::string::npos) part_names_.insert(node.span.name);
    pending_.push_back(&link(first_slots_.emplace_back(Slot{std::move(node)})));
  }
  graph.nodes.clear();
  std::ranges::reverse(pending_);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) add_use(graph.outputs[i], {nullptr, i});
}

Editor::Links& Editor::add_links() {
  return links_.emplace_back(Links{.uses = std::pmr::vector<Use>(&memory_)});
}

Editor::Slot& Editor::link(Slot& slot) {
  for (std::size_t i = 0; i < slot.inputs.size(); ++i) add_use(slot.inputs[i], {&slot, i});
  for (const ValueId id : slot.outputs) links_[id].producer = &slot;
  return slot;
}

void Editor::add_use(ValueId value, Use use) {
  if (value == kNoValue) return;
  links_[value].uses.push_back(use);
  ++links_[value].use_count;
}

void Editor::infer(const Slot& slot) {
  for (std::size_t i = 0; i < slot.outputs.size(); ++i) {
    ShapeFacts& known = links_[slot.outputs[i]].facts;
    if (!known.exact) known = infer_facts(*this, slot, i);
  }
}

void Editor::settle(Slot& slot) {
  slot.position = static_cast<int>(order_.size());
  order_.push_back(&slot);
}

Node* Editor::next() {
  if (current_ && !current_->removed) settle(*current_);
  current_ = nullptr;
  while (!pending_.empty() && pending_.back()->removed) pending_.pop_back();
  if (pending_.empty()) return nullptr;
  if (pending_.size() > kLookAhead) prefetch(*pending_[pending_.size() - kLookAhead]);
  current_ = pending_.back();
  pending_.pop_back();
  blaming(*current_, [&] { infer(*current_); });
  return current_;
}

void Editor::redirect(ValueId old_value, ValueId new_value) {
  for (const Use& use : std::exchange(links_[old_value].uses, std::pmr::vector<Use>(&memory_))) {
    if (use.node && use.node->removed) continue;
    (use.node ? use.node->inputs : graph_.outputs)[use.index] = new_value;
    add_use(new_value, use);
  }
  links_[old_value].use_count = 0;
  if (!links_[new_value].facts.exact) links_[new_value].facts = links_[old_value].facts;
  std::string& name = graph_.values[new_value].name;
  if (name.empty()) name = name_of(old_value);
}

std::vector<Editor::Slot*> Editor::remove_unused_from(std::vector<ValueId> values) {
  std::vector<Slot*> removed;
  const auto is_used = [&](ValueId id) { return use_count(id) > 0; };
  while (!values.empty()) {
    const ValueId value = values.back();
    values.pop_back();
    if (is_used(value)) continue;
    // A weight is freed as soon as it is replaced, so that a model is never in memory twice.
    graph_.values[value].constant = {};
    Slot* slot = links_[value].producer;
    if (!slot || slot->removed || std::ranges::any_of(slot->outputs, is_used)) continue;
    slot->removed = true;
    removed.push_back(slot);
    for (const ValueId input : slot->inputs) {
      if (input != kNoValue && --links_[input].use_count == 0) values.push_back(input);
    }
  }
  return removed;
}

Span Editor::new_part(const Span& whole) {
  // The node that keeps the name lists every source; without a limit, many parts would take quadratic space.
  constexpr std::ptrdiff_t kMaxSources = 8;
  const auto first = whole.sources.begin();
  const Span brief{whole.name, {first, first + std::min(std::ssize(whole.sources), kMaxSources)}};
  int& index = next_part_[whole.name];
  Span part = brief.part(index++);
  while (!part_names_.insert(part.name).second) part = brief.part(index++);
  return part;
}

void Editor::name_new_nodes(const Patch& patch, const std::vector<Slot*>& added) {
  std::unordered_map<const Node*, Slot*> last_of;
  for (std::size_t i = 0; i < added.size(); ++i) last_of[patch.nodes_[i].origin] = added[i];
  for (std::size_t i = 0; i < added.size(); ++i) {
    Slot& origin = *links_[patch.nodes_[i].origin->outputs[0]].producer;
    Slot& slot = *added[i];
    if (origin.removed && last_of[&origin] == &slot) {
      slot.span = {origin.span.name, std::exchange(origin.span.sources, {})};
    } else {
      slot.span = new_part(origin.span);
    }
    for (std::size_t output = 0; output < slot.outputs.size(); ++output) {
      std::string& name = graph_.values[slot.outputs[output]].name;
      if (name.empty()) name = output == 0 ? slot.span.name : str(slot.span.name, ':', output);
    }
  }
}

void Editor::apply(Patch patch, bool revisit) {
  for (Value& value : patch.values_) {
    add_links().facts = declared_facts(value);
    graph_.values.push_back(std::move(value));
  }
  for (Patch::Derivation& made : patch.derivations_)
    derived_[{made.source, std::move(made.how)}] = made.result;

  std::vector<Slot*> added;
  Slot* heir = patch.heir_ ? links_[patch.heir_->outputs[0]].producer : nullptr;
  for (Patch::Added& entry : patch.nodes_) {
    Slot* slot = added.emplace_back(&link(slots_.emplace_back(Slot{std::move(entry.node)})));
    if (!heir || slot->op->is_contraction() || !heir->op->is_contraction()) heir = slot;
  }
  std::vector<ValueId> replaced;
  for (const auto& [old_value, new_value] : patch.replacements_) {
    redirect(old_value, new_value);
    replaced.push_back(old_value);
  }
  const std::vector<Slot*> removed = remove_unused_from(std::move(replaced));
  name_new_nodes(patch, added);
  for (Slot* slot : removed) {
    if (heir) inherit(heir->span, slot->span);
    slot->op.reset();
  }

  if (revisit) {
    pending_.insert(pending_.end(), added.rbegin(), added.rend());
    return;
  }
  for (Slot* slot : added) {
    infer(*slot);
    settle(*slot);
  }
}

void Editor::finish() {
  for (std::size_t i = 0; i < order_.size(); ++i) {
    if (i + kLookAhead < order_.size()) prefetch(*order_[i + kLookAhead]);
    Slot* slot = order_[i];
    if (slot->removed) continue;
    std::vector<int>& sources = slot->span.sources;
    std::ranges::sort(sources);
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
    graph_.nodes.push_back(std::move(static_cast<Node&>(*slot)));
  }
}

}  // namespace blocq
