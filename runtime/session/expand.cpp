#include "blocq/expand.h"

#include "import/compositions.h"
#include "import/graph_writer.h"
#include "import/import.h"
#include "simplify/rules.h"

namespace blocq {

bool is_composition(std::string_view domain, std::string_view type) {
  return find_composition(type, domain) != nullptr;
}

std::string expand(std::span<const std::byte> onnx) {
  Graph graph = import_onnx(onnx);
  remove_unused(graph);
  run_pass(graph, {"resolve",
                   {{"resolve by rank", resolve_by_rank},
                    fold_constants(kNoMemoryLimit),
                    {"drop identity", drop_identity}}});
  return write_graph(graph);
}

}  // namespace blocq
