#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "archive.h"
#include "arguments.h"
#include "blocq/expand.h"
#include "blocq/session.h"
#include "blocq/text.h"

namespace blocq::tvm_host {
namespace {

namespace ffi = tvm::ffi;

constexpr const char* kKind = "blocq";
using Sizes = ffi::Map<ffi::String, std::int64_t>;

/// Runs `action`, and turns its error into one that Python raises as blocq.Error.
template <class Action>
auto reporting(const std::string& subject, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw ffi::Error("BlocqError", subject + ": " + error.what(), std::string());
  }
}

std::string region_named(const std::string& name) { return "region " + quote(name); }

/// The TVM runtime module: a function for each region, which is a session.
class RuntimeModule final : public ffi::ModuleObj {
 public:
  /// The regions may be ONNX models or compiled files.
  explicit RuntimeModule(const Archive& archive) : settings_(archive.settings) {
    const Options options = reporting("Blocq's options", [&] { return options_from(settings_); });
    for (const auto& [name, model] : archive.regions) {
      const auto bytes = std::as_bytes(std::span(model));
      sessions_.emplace(name,
                        reporting(region_named(name), [&] { return Session::from_bytes(bytes, options); }));
    }
  }

  const char* kind() const override { return kKind; }
  int GetPropertyMask() const override { return ffi::Module::kBinarySerializable | ffi::Module::kRunnable; }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) override {
    const auto found = sessions_.find(name);
    if (found == sessions_.end()) return std::nullopt;
    return ffi::Function::FromPacked(
        [subject = region_named(name), session = found->second](ffi::PackedArgs arguments, ffi::Any*) {
          reporting(subject, [&] { run_region(session, arguments); });
        });
  }

  ffi::Bytes SaveToBytes() const override {
    Archive archive{settings_, {}};
    for (const auto& region : sessions_) {
      const auto file = reporting(region_named(region.first), [&] { return region.second.serialize(); });
      archive.regions[region.first].assign(reinterpret_cast<const char*>(file.data()), file.size());
    }
    return {write_archive(archive)};
  }

  const std::map<std::string, Session>& sessions() const { return sessions_; }

 private:
  Settings settings_;
  std::map<std::string, Session> sessions_;
};

ffi::Module compile(const ffi::Map<ffi::String, ffi::Bytes>& models, const Settings& settings) {
  Archive archive{settings, {}};
  for (const auto& [name, model] : models) archive.regions[name].assign(model.data(), model.size());
  return ffi::Module(ffi::make_object<RuntimeModule>(archive));
}

ffi::Module load(const ffi::Bytes& stored) {
  const Archive archive = reporting("cannot load the library's Blocq module",
                                    [&] { return read_archive({stored.data(), stored.size()}); });
  return ffi::Module(ffi::make_object<RuntimeModule>(archive));
}

const std::map<std::string, Session>& sessions_of(const ffi::Module& module) {
  const auto* own = module->kind() == std::string_view(kKind) ? module.operator->() : nullptr;
  if (!own) throw ffi::Error("TypeError", "the module is not Blocq's", std::string());
  return static_cast<const RuntimeModule*>(own)->sessions();
}

/// The names of the symbolic sizes of the regions' inputs, with repeats.
ffi::Array<ffi::String> symbols(const ffi::Module& module) {
  ffi::Array<ffi::String> names;
  for (const auto& [name, session] : sessions_of(module)) {
    for (const ValueInfo& input : session.inputs()) {
      for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) {
        if (!dim.symbol.empty()) names.push_back(dim.symbol);
      }
    }
  }
  return names;
}

/// The shapes of the inputs that `sizes` makes fully known.
InputShapes shapes_from(const Session& session, const Sizes& sizes) {
  InputShapes shapes;
  for (const ValueInfo& input : session.inputs()) {
    if (!input.shape) continue;
    Shape shape;
    for (const Dim& dim : *input.shape)
      shape.push_back(dim.known() ? dim.size : sizes.Get(dim.symbol).value_or(-1));
    if (std::ranges::find(shape, -1) == shape.end()) shapes.emplace(input.name, std::move(shape));
  }
  return shapes;
}

/// Each region's explanation, in JSON.
ffi::Map<ffi::String, ffi::String> explain(const ffi::Module& module, const Sizes& sizes) {
  ffi::Map<ffi::String, ffi::String> reports;
  for (const auto& region : sessions_of(module)) {
    const auto report = [&] { return to_json(region.second.explain(shapes_from(region.second, sizes))); };
    reports.Set(region.first, reporting(region_named(region.first), report));
  }
  return reports;
}

ffi::Bytes expand_model(const ffi::Bytes& model) {
  return reporting("from_onnx", [&] { return expand(std::as_bytes(std::span(model.data(), model.size()))); });
}

bool expands(const ffi::String& domain, const ffi::String& type) {
  return is_composition(std::string(domain), std::string(type));
}

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef()
      .def("blocq.compile", compile)
      .def("blocq.expand", expand_model)
      .def("blocq.expands", expands)
      .def("blocq.explain", explain)
      .def("blocq.symbols", symbols)
      .def("ffi.Module.load_from_bytes.blocq", load);
}

}  // namespace blocq::tvm_host
