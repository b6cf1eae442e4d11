#include "rewrite/driver.h"

#include "base/checkpoint.h"
#include "base/rethrow.h"
#include "rewrite/editor.h"

namespace blocq {
namespace {

void note_reason(Node& node, const std::string& reason) {
  if (node.reason.find(reason) == std::string::npos)
    node.reason += str(node.reason.empty() ? "" : "; ", reason);
}

std::optional<Patch> first_patch(const GraphView& graph, Node& node, const Pass& pass) {
  for (const Rule& rule : pass.rules) {
    Outcome outcome;
    try {
      blaming(node, [&] { outcome = rule.apply(graph, node); });
    } catch (const Error&) {
      rethrow_in(str("rule ", quote(rule.name)));
    }
    if (outcome.patch) return std::move(outcome.patch);
    note_reason(node, outcome.reason);
  }
  return std::nullopt;
}

bool sweep(Graph& graph, const Pass& pass) {
  Editor editor(graph);
  bool changed = false;
  while (Node* node = editor.next()) {
    checkpoint();
    if (std::optional<Patch> patch = first_patch(editor, *node, pass)) {
      editor.apply(std::move(*patch), pass.revisit);
      changed = true;
    }
  }
  editor.finish();
  return changed;
}

}  // namespace

void run_pass(Graph& graph, const Pass& pass) {
  try {
    if (!sweep(graph, pass)) return;
    remove_unused(graph);
    verify(graph);
  } catch (const Error&) {
    rethrow_in(str("pass ", quote(pass.name)));
  }
}

}  // namespace blocq
