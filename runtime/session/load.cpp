#include <new>
#include <utility>

#include "base/file.h"
#include "base/parallel.h"
#include "base/rethrow.h"
#include "blocq/session.h"
#include "import/import.h"
#include "ir/bodies.h"
#include "layout/layout.h"
#include "ops/random/generator.h"
#include "partition/partition.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/session/cpu.h"
#include "runtime/session/explain.h"
#include "runtime/session/loaded_files.h"
#include "runtime/session/model.h"
#include "runtime/session/overrides.h"
#include "simplify/rules.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

void turn_off_offloading(Graph& graph) {
  for (Node& node : graph.nodes) {
    node.region = kNoRegion;
    const bool says_why_float = node.reason.starts_with(kComputedInFloat);
    node.reason = str("offloading is turned off", says_why_float ? ", and " + node.reason : "");
  }
  change_bodies(graph, [](Graph& body) { turn_off_offloading(body); });
}

// Takes the bytes by value and lets go of them early, which lowers the peak of memory.
Graph graph_of_onnx(SharedBytes file, ImportOptions import_options, const Options& options,
                    std::vector<ValueInfo>* overridable) {
  import_options.owner = std::move(file.owner);
  import_options.memory_limit = resolve_memory_limit(options);
  Graph graph = import_onnx(file.bytes, import_options, overridable);
  import_options.owner.reset();
  simplify(graph, import_options.memory_limit);
  if (options.offload) partition(graph);
  return graph;
}

std::shared_ptr<Model> model_of(Graph graph, const Options& options) {
  if (!options.offload) turn_off_offloading(graph);
  if (options.seed) seed_random_nodes(graph, *options.seed);
  return std::make_shared<Model>(std::move(graph), options);
}

std::shared_ptr<Model> model_of_compiled(SharedBytes file, const Options& options) {
  const CompiledFileKey key{stated_checksum(file.bytes), file.mapped_file};
  std::shared_ptr<Model> model;
  if (const std::shared_ptr<const Model> lender = find_loaded(key, options)) {
    check_intact(std::exchange(file, {}).bytes);
    model = std::make_shared<Model>(*lender, options);
  } else {
    Graph graph = read_compiled(std::exchange(file, {}));
    model = model_of(std::move(graph), options);
  }
  model->from_compiled_file = true;
  remember_loaded(key, model);
  return model;
}

std::shared_ptr<Model> load(SharedBytes file, const ImportOptions& import_options, const Options& options,
                            std::vector<ValueInfo>* overridable) {
  // Faults of the options are not the file's, so they are found before its name goes in front.
  if (options.dense_layout != "auto") Layout::parse(options.dense_layout, kDenseAxes);
  require_quantized({}, options.require_quantized);
  const ThreadScope scope(resolve_threads(options));
  use_target(detect_target(options.isa));

  const std::string source = import_options.path ? printable(import_options.path->string()) : "model bytes";
  try {
    std::shared_ptr<Model> model =
        looks_compiled(file.bytes)
            ? model_of_compiled(std::move(file), options)
            : model_of(graph_of_onnx(std::move(file), import_options, options, overridable), options);
    if (options.require_quantized > 0) require_quantized(explain(*model, {}), options.require_quantized);
    return model;
  } catch (const std::bad_alloc&) {
    fail(source, ": out of memory while loading");
  } catch (const std::exception&) {
    rethrow_in(source);
  }
}

/// Tells whether a file has changed. Empty for what cannot be read twice, such as a pipe.
std::optional<std::pair<std::uintmax_t, std::filesystem::file_time_type>> stamp_of(
    const std::filesystem::path& path) {
  std::error_code no_size;
  std::error_code no_time;
  const std::pair stamp(std::filesystem::file_size(path, no_size),
                        std::filesystem::last_write_time(path, no_time));
  return no_size || no_time ? std::nullopt : std::optional(stamp);
}

std::shared_ptr<const Model> load_file(const std::filesystem::path& path, const Options& options) {
  const auto stamp = stamp_of(path);
  std::vector<ValueInfo> overridable;
  const auto model = load(read_or_map_file(path, asks_to_be_mapped), {.path = path}, options, &overridable);
  if (overridable.empty()) return model;
  // The working directory may change before an initializer is fed.
  const auto reload = [path = std::filesystem::absolute(path), stamp, options](const Overrides::Names& fed) {
    if (!stamp || stamp_of(path) != stamp) {
      fail("to feed initializer ", quote(*fed.begin()), ", ", quote(path.string()),
           " must be read again, but it has changed or is gone");
    }
    return load(read_file(path), {.path = path, .fed_initializers = fed}, options, nullptr);
  };
  model->overrides = std::make_shared<const Overrides>(std::move(overridable), reload);
  return model;
}

std::shared_ptr<const Model> load_bytes(std::span<const std::byte> bytes, const Options& options) {
  std::vector<ValueInfo> overridable;
  const auto model = load({bytes, nullptr}, {}, options, &overridable);
  if (overridable.empty()) return model;
  auto reload = [copy = std::vector(bytes.begin(), bytes.end()), options](const Overrides::Names& fed) {
    return load({copy, nullptr}, {.fed_initializers = fed}, options, nullptr);
  };
  model->overrides = std::make_shared<const Overrides>(std::move(overridable), std::move(reload));
  return model;
}

}  // namespace

Session::Session(const std::filesystem::path& path, const Options& options)
    : model_(load_file(path, options)) {}

Session Session::from_bytes(std::span<const std::byte> bytes, const Options& options) {
  return Session(load_bytes(bytes, options));
}

}  // namespace blocq
