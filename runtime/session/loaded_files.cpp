#include "runtime/session/loaded_files.h"

#include <mutex>
#include <vector>

#include "runtime/session/cpu.h"

namespace blocq {
namespace {

struct Loaded {
  CompiledFileKey file;
  std::weak_ptr<const Model> model;
};

// Callers are inside a ThreadScope, so fork() waits until the lock is free.
std::mutex mutex;

std::vector<Loaded>& loaded() {
  // Never destroyed: a host may load a session after static destructors have run.
  static auto* const list = new std::vector<Loaded>;
  return *list;
}

bool packs_alike(const Model& model, const Options& options) {
  const Options& own = model.options;
  return model.target == detect_target(options.isa) && own.int8_kernels == options.int8_kernels &&
         own.offload == options.offload && own.dense_layout == options.dense_layout &&
         own.precision == options.precision;
}

}  // namespace

std::shared_ptr<const Model> find_loaded(const CompiledFileKey& file, const Options& options) {
  const std::scoped_lock lock(mutex);
  for (const Loaded& each : loaded()) {
    if (each.file != file) continue;
    if (auto model = each.model.lock(); model && packs_alike(*model, options)) return model;
  }
  return nullptr;
}

void remember_loaded(const CompiledFileKey& file, const std::shared_ptr<const Model>& model) {
  const std::scoped_lock lock(mutex);
  std::erase_if(loaded(), [](const Loaded& each) { return each.model.expired(); });
  loaded().push_back({file, model});
}

}  // namespace blocq
