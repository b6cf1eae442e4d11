// The native half of the package. run() is all in C++, for speed. The rest returns plain values that
// blocq/_session.py wraps.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <memory>

#include "arrays.h"
#include "blocq/compare.h"
#include "blocq/info.h"
#include "blocq/session.h"
#include "call.h"
#include "dlpack.h"
#include "gil.h"
#include "text.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace blocq::python {
namespace {

template <class Items, class Convert>
nb::list to_list(Items&& items, const Convert& convert) {
  nb::list list;
  for (auto& item : items) list.append(convert(item));
  return list;
}

nb::list run(const Session& session, nb::handle output_names, nb::handle input_feed, nb::handle run_options,
             nb::handle out) {
  return Call(session, output_names, input_feed, run_options, out).run([&](const auto&... arguments) {
    return session.run(arguments...);
  });
}

// The session tells the types of the feeds.
struct SessionState {
  Session session;
  State state;
};

SessionState new_state(const Session& session, const nb::dict& given) {
  StatePairs pairs;
  for (const auto [output, input] : given) pairs[to_name(output)] = to_name(input);
  return {session, session.new_state(pairs)};
}

nb::list run_state(SessionState& self, nb::handle output_names, nb::handle input_feed, nb::handle run_options,
                   nb::handle out) {
  return Call(self.session, output_names, input_feed, run_options, out).run([&](const auto&... arguments) {
    return self.state.run(arguments...);
  });
}

nb::object run_async(nb::handle self, nb::handle output_names, nb::handle input_feed, nb::handle out) {
  return nb::module_::import_("blocq._async")
      .attr("run_async")(self.attr("run"), output_names, input_feed, out);
}

nb::dict pairs_of(const SessionState& self) {
  nb::dict pairs;
  for (const auto& [output, input] : self.state.pairs()) pairs[to_str(output)] = to_str(input);
  return pairs;
}

nb::object describe_dim(const Dim& dim) {
  if (dim.known()) return nb::int_(dim.size);
  return dim.symbol.empty() ? nb::none() : nb::object(to_str(dim.symbol));
}

nb::list describe(const std::vector<ValueInfo>& values) {
  return to_list(values, [](const ValueInfo& value) {
    return nb::make_tuple(to_str(value.name), to_str(to_string(value.type)),
                          value.shape ? nb::object(to_list(*value.shape, describe_dim)) : nb::none());
  });
}

nb::tuple describe_metadata(const Session& session) {
  const Metadata& metadata = session.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(metadata.producer_name), to_str(metadata.producer_version),
                        to_str(metadata.graph_name), to_str(metadata.domain), to_str(metadata.description),
                        to_str(metadata.graph_description), metadata.version, properties);
}

nb::str explain_as_json(const Session& session, const nb::dict& given) {
  InputShapes shapes;
  for (const auto [name, sizes] : given) {
    Shape& shape = shapes[to_name(name)];
    for (const nb::handle size : sizes) shape.push_back(nb::cast<std::int64_t>(size));
  }
  return to_str(without_gil([&] { return to_json(session.explain(shapes)); }));
}

nb::list to_rows(const std::vector<StepProfile>& steps) {
  return to_list(steps, [](const StepProfile& step) {
    nb::dict row;
    row["name"] = to_str(step.name);
    row["kernel"] = to_str(step.kernel);
    row["sources"] = to_list(step.sources, [](const std::string& name) { return to_str(name); });
    row["layer"] = step.layer;
    row["macs"] = step.macs;
    row["start_seconds"] = step.start_seconds;
    row["seconds"] = step.seconds;
    return row;
  });
}

nb::list profile(const Session& session, nb::handle input_feed) {
  const HeldFeeds held(session, input_feed);
  return to_rows(without_gil([&] { return session.profile(held.feeds()); }));
}

nb::list profile_state(SessionState& self, nb::handle input_feed) {
  const HeldFeeds held(self.session, input_feed);
  return to_rows(without_gil([&] { return self.state.profile(held.feeds()); }));
}

nb::list compare(const Session& session, nb::handle input_feed) {
  const HeldFeeds held(session, input_feed);
  return to_list(without_gil([&] { return compare_layers(session, held.feeds()); }),
                 [](const LayerComparison& layer) {
                   nb::dict row;
                   row["name"] = to_str(layer.name);
                   row["op"] = to_str(layer.op);
                   row["kernel"] = to_str(layer.kernel);
                   row["output_type"] = to_str(to_string(layer.output_type));
                   row["elements"] = layer.elements;
                   row["differing"] = layer.differing;
                   row["largest_difference"] = layer.largest_difference;
                   row["within_contract"] = layer.within_contract;
                   row["saturating_pairs"] = layer.saturating_pairs;
                   return row;
                 });
}

nb::list rank_errors(const Session& session, const Session& float_model, nb::handle input_feed) {
  const HeldFeeds held(float_model, input_feed);
  const auto rank = [&] { return rank_quantization_errors(session, float_model, held.feeds()); };
  return to_list(without_gil(rank), [](const QuantizationError& layer) {
    nb::dict row;
    row["name"] = to_str(layer.name);
    row["error"] = layer.error;
    row["input_error"] = layer.input_error;
    row["weight_error"] = layer.weight_error;
    return row;
  });
}

// `source` is the model itself if it is a memoryview, and otherwise an encoded path.
Session load(nb::handle source, const Options& options) {
  if (!PyMemoryView_Check(source.ptr())) {
    const std::string path = to_name(source);
    return without_gil([&] { return Session(path, options); });
  }
  Py_buffer buffer;
  if (PyObject_GetBuffer(source.ptr(), &buffer, PyBUF_SIMPLE) < 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  const std::span bytes(static_cast<const std::byte*>(buffer.buf), buffer.len);
  return without_gil([&] { return Session::from_bytes(bytes, options); });
}

void construct(Session* self, nb::handle source, int threads, const std::string& isa,
               const std::string& int8_kernels, bool offload, const std::string& dense_layout,
               bool require_offload, std::uint64_t memory_limit, double require_quantized,
               const std::string& precision, std::optional<std::uint32_t> seed) {
  new (self) Session(load(source, {.threads = threads,
                                   .isa = parse_isa(isa),
                                   .int8_kernels = parse_int8_kernels(int8_kernels),
                                   .offload = offload,
                                   .dense_layout = dense_layout,
                                   .require_offload = require_offload,
                                   .memory_limit = memory_limit,
                                   .require_quantized = require_quantized,
                                   .precision = parse_precision(precision),
                                   .seed = seed}));
}

nb::bytes serialize(const Session& session) {
  const std::vector<std::byte> bytes = without_gil([&] { return session.serialize(); });
  return nb::bytes(bytes.data(), bytes.size());
}

void save(const Session& session, nb::handle encoded_path) {
  const std::string path = to_name(encoded_path);
  without_gil([&] { session.save(path); });
}

nb::dict info(const std::string& isa) {
  const SystemInfo system = system_info(parse_isa(isa));
  nb::dict facts;
  facts["version"] = system.version;
  facts["onednn_version"] = system.onednn_version;
  facts["cpu"] = to_str(system.cpu);
  facts["isa"] = system.isa;
  facts["fast_int8"] = system.fast_int8;
  facts["default_threads"] = system.default_threads;
  return facts;
}

nb::object define_error(nb::module_& module, const char* name, const char* doc, nb::handle base) {
  const std::string full_name = std::string("blocq.") + name;
  return module.attr(name) =
             nb::steal(PyErr_NewExceptionWithDoc(full_name.c_str(), doc, base.ptr(), nullptr));
}

template <class Caught>
void translate(const std::exception_ptr& thrown, void* python_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Caught& error) {
    const char* text = std::is_same_v<Caught, std::bad_alloc> ? "out of memory" : error.what();
    PyErr_SetObject(static_cast<PyObject*>(python_type), to_str(text, "backslashreplace").ptr());
  }
}

void define_errors(nb::module_& module) {
  const nb::object error =
      define_error(module, "Error", "A bad model, input or option, or a lack of memory.", PyExc_RuntimeError);
  const nb::object cancelled =
      define_error(module, "Cancelled", "A call ended because RunOptions.terminate was set.", error);
  // The last one registered is tried first.
  nb::register_exception_translator(translate<std::bad_alloc>, error.ptr());
  nb::register_exception_translator(translate<Error>, error.ptr());
  nb::register_exception_translator(translate<Cancelled>, cancelled.ptr());
}

void define_module(nb::module_& module) {
  import_numpy();
  end_calls_at_exit();
  // Sessions that daemon threads hold at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  define_errors(module);
  module.attr("version") = to_str(version());
  module.def("info", info);
  module.def("from_dlpack", from_dlpack);
  module.def("to_dlpack", to_dlpack, "array"_a,
             "Offers an array's elements through DLPack, as NumPy itself does for every type but bfloat16.");
  nb::class_<RunOptions>(module, "RunOptions", "Lets another thread cancel the calls that are given it.")
      .def(nb::init())
      .def_prop_rw(
          "terminate", [](const RunOptions& self) { return self.terminate.load(); },
          [](RunOptions& self, bool terminate) { self.terminate = terminate; },
          "While it is true, those calls raise Cancelled.");

  const char* const run_async_doc =
      "As run(), but for asyncio to await. Cancelling the task cancels the call.";
  nb::class_<Session>(module, "Session")
      .def("__init__", construct)
      .def("run", run, "output_names"_a.none(), "input_feed"_a.none(), "run_options"_a = nb::none(),
           "out"_a = nb::none(),
           "Returns the named outputs as NumPy arrays, or all of them if output_names is None. Those that "
           "have an array in the dict `out` are written into it.")
      .def("run_async", run_async, "output_names"_a.none(), "input_feed"_a.none(), "out"_a = nb::none(),
           run_async_doc)
      .def("serialize", serialize, "Returns the model in the compiled format, which is right on any CPU.")
      .def("_inputs", [](const Session& session) { return describe(session.inputs()); })
      .def("_outputs", [](const Session& session) { return describe(session.outputs()); })
      .def("_overridable_initializers",
           [](const Session& session) { return describe(session.overridable_initializers()); })
      .def("_metadata", describe_metadata)
      .def("_explain", explain_as_json)
      .def("_profile", profile)
      .def("_compare", compare)
      .def("_rank_errors", rank_errors)
      .def("_new_state", new_state)
      .def("_save", save);

  nb::class_<SessionState>(
      module, "State",
      "Keeps some outputs of each call as inputs of the next. Session.new_state() makes one.")
      .def("run", run_state, "output_names"_a.none(), "input_feed"_a.none(), "run_options"_a = nb::none(),
           "out"_a = nb::none(),
           "As Session.run(), but paired inputs may be left out, and None asks for the outputs that are not "
           "paired.")
      .def("run_async", run_async, "output_names"_a.none(), "input_feed"_a.none(), "out"_a = nb::none(),
           run_async_doc)
      .def("profile", profile_state, "input_feed"_a, "Makes one call, and times each step.")
      .def(
          "reset", [](SessionState& self) { without_gil([&] { self.state.reset(); }); },
          "Starts anew, and frees what was kept.")
      .def_prop_ro("pairs", pairs_of, "From each kept output to its input.");
}

}  // namespace
}  // namespace blocq::python

NB_MODULE(_core, module) { blocq::python::define_module(module); }
