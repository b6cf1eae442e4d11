#include <new>

#include "base/file.h"
#include "base/parallel.h"
#include "base/rethrow.h"
#include "blocq/session.h"
#include "import/import.h"
#include "layout/layout.h"
#include "partition/partition.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/session/cpu.h"
#include "runtime/session/explain.h"
#include "runtime/session/model.h"
#include "simplify/rules.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

// Takes the bytes by value and lets go of them early, which lowers the peak of memory.
Graph graph_of(SharedBytes file, ImportOptions import_options, const Options& options) {
  Graph graph;
  if (looks_compiled(file.bytes)) {
    graph = read_compiled(file);
  } else {
    import_options.owner = std::move(file.owner);
    import_options.memory_limit = resolve_memory_limit(options);
    graph = import_onnx(file.bytes, import_options);
    import_options.owner.reset();
    simplify(graph, import_options.memory_limit);
    if (options.offload) partition(graph);
  }
  if (!options.offload) {
    for (Node& node : graph.nodes) {
      node.region = kNoRegion;
      const bool says_why_float = node.reason.starts_with(kComputedInFloat);
      node.reason = str("offloading is turned off", says_why_float ? ", and " + node.reason : "");
    }
  }
  return graph;
}

std::shared_ptr<const Model> load(SharedBytes file, const ImportOptions& import_options,
                                  const Options& options) {
  // Faults of the options are not the file's, so they are found before its name goes in front.
  if (options.dense_layout != "auto") Layout::parse(options.dense_layout, kDenseAxes);
  require_quantized({}, options.require_quantized);
  const ThreadScope scope(resolve_threads(options));
  use_target(detect_target(options.isa));

  const std::string source = import_options.path ? printable(import_options.path->string()) : "model bytes";
  try {
    auto model = std::make_shared<const Model>(graph_of(std::move(file), import_options, options), options);
    if (options.require_quantized > 0) require_quantized(explain(*model, {}), options.require_quantized);
    return model;
  } catch (const std::bad_alloc&) {
    fail(source, ": out of memory while loading");
  } catch (const std::exception&) {
    rethrow_in(source);
  }
}

}  // namespace

Session::Session(const std::filesystem::path& path, const Options& options)
    : model_(load(read_or_map_file(path, asks_to_be_mapped), {.path = path}, options)) {}

Session Session::from_bytes(std::span<const std::byte> bytes, const Options& options) {
  return Session(load({bytes, nullptr}, {}, options));
}

}  // namespace blocq
