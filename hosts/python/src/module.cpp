// The native half of the package. Only run() is whole here, since its overhead counts; the rest returns plain
// values that blocq/_session.py dresses.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "arrays.h"
#include "blocq/compare.h"
#include "blocq/info.h"
#include "blocq/session.h"
#include "blocq/text.h"
#include "gil.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace blocq::python {
namespace {

// Names may hold any bytes. Like file names in Python, those that are not UTF-8 become lone surrogates.
nb::str to_str(std::string_view text, const char* errors = "surrogateescape") {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), errors);
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

std::string to_name(nb::handle name) {
  if (nb::isinstance<nb::bytes>(name)) {
    const auto bytes = nb::borrow<nb::bytes>(name);
    return {bytes.c_str(), bytes.size()};
  }
  if (!nb::isinstance<nb::str>(name))
    throw Error("a name must be a str, not " + printable(nb::repr(name).c_str()));
  if (std::string text; nb::try_cast(name, text)) return text;
  return to_name(name.attr("encode")("utf-8", "surrogateescape"));
}

template <class Items, class Convert>
nb::list to_list(Items&& items, const Convert& convert) {
  nb::list list;
  for (auto& item : items) list.append(convert(item));
  return list;
}

nb::list to_list(const std::vector<std::string>& names) {
  return to_list(names, [](const std::string& name) { return to_str(name); });
}

// Feeds, and the arrays that they view.
class HeldFeeds {
 public:
  HeldFeeds(const Session& session, nb::handle mapping) {
    if (!nb::isinstance<nb::dict>(mapping) && !nb::hasattr(mapping, "keys")) {
      throw Error(std::string("the inputs must be a dict from names to arrays, not ") +
                  nb::inst_name(mapping).c_str());
    }
    // A copy, since converting a value runs Python code, during which another thread may change the dict.
    const nb::dict copy;
    surviving_exit([&] {
      if (PyDict_Update(copy.ptr(), mapping.ptr()) < 0) throw nb::python_error();
      for (const auto [key, value] : copy) add(session, to_name(key), value);
    });
  }

  const Feeds& feeds() const { return feeds_; }

 private:
  void add(const Session& session, const std::string& name, nb::handle value) {
    const auto declared_type = [&] {
      for (const auto* inputs : {&session.inputs(), &session.overridable_initializers()}) {
        const auto input = std::ranges::find(*inputs, name, &ValueInfo::name);
        if (input != inputs->end()) return std::string(to_string(input->type));
      }
      return std::string(to_string(DType::Undefined));
    };
    nb::object& array = arrays_.emplace_back(nb::borrow(value));
    if (!is_array(array)) {
      array = nb::module_::import_("blocq._feeds").attr("to_array")(quote(name), value, declared_type());
    }
    try {
      feeds_[name] = to_tensor(array);
    } catch (const Error& error) {
      throw Error("input " + quote(name) + ": expected " + declared_type() + ", got " + error.what());
    }
  }

  std::vector<nb::object> arrays_;
  Feeds feeds_;
};

std::vector<std::string> to_output_names(nb::handle output_names, nb::handle run_options) {
  if (!run_options.is_none()) throw Error("run_options is not supported, and must be None");
  if (nb::isinstance<nb::str>(output_names) || nb::isinstance<nb::dict>(output_names)) {
    throw Error("output_names must be a list of names, or None for all outputs");
  }
  std::vector<std::string> names;
  if (!output_names.is_none()) {
    surviving_exit([&] {
      for (const nb::handle name : output_names) names.push_back(to_name(name));
    });
  }
  return names;
}

nb::list to_arrays(std::vector<Tensor> outputs) {
  return to_list(outputs,
                 [](Tensor& output) { return surviving_exit([&] { return to_array(std::move(output)); }); });
}

nb::list run(const Session& session, nb::handle output_names, nb::handle input_feed, nb::handle run_options) {
  const std::vector<std::string> names = to_output_names(output_names, run_options);
  const HeldFeeds held(session, input_feed);
  return to_arrays(without_gil([&] { return session.run(held.feeds(), names); }));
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

nb::list run_state(SessionState& self, nb::handle output_names, nb::handle input_feed,
                   nb::handle run_options) {
  const std::vector<std::string> names = to_output_names(output_names, run_options);
  const HeldFeeds held(self.session, input_feed);
  return to_arrays(without_gil([&] { return self.state.run(held.feeds(), names); }));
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
    row["sources"] = to_list(step.sources);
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
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(source.ptr());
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

void define_error(nb::module_& module) {
  const nb::object type = nb::steal(PyErr_NewExceptionWithDoc(
      "blocq.Error", "A bad model, input or option, or a lack of memory.", PyExc_RuntimeError, nullptr));
  module.attr("Error") = type;
  const auto translate = [](const std::exception_ptr& thrown, void* error_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetObject(static_cast<PyObject*>(error_type), to_str(error.what(), "backslashreplace").ptr());
    } catch (const std::bad_alloc&) {
      PyErr_SetString(static_cast<PyObject*>(error_type), "out of memory");
    }
  };
  nb::register_exception_translator(translate, type.ptr());
}

void define_module(nb::module_& module) {
  import_numpy();
  end_calls_at_exit();
  // Sessions that daemon threads hold at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  define_error(module);
  module.attr("version") = to_str(version());
  module.def("info", info);
  nb::class_<Session>(module, "Session")
      .def("__init__", construct)
      .def("run", run, "output_names"_a.none(), "input_feed"_a.none(), "run_options"_a = nb::none(),
           "Returns the named outputs as NumPy arrays, or all of them if output_names is None.")
      .def("serialize", serialize, "Returns the model in the compiled format, which is right on any CPU.")
      .def("_inputs", [](const Session& session) { return describe(session.inputs()); })
      .def("_outputs", [](const Session& session) { return describe(session.outputs()); })
      .def("_overridable_initializers",
           [](const Session& session) { return describe(session.overridable_initializers()); })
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
           "As Session.run(), but paired inputs may be left out, and None asks for the outputs that are not "
           "paired.")
      .def("profile", profile_state, "input_feed"_a, "Makes one call, and times each step.")
      .def(
          "reset", [](SessionState& self) { without_gil([&] { self.state.reset(); }); },
          "Starts anew, and frees what was kept.")
      .def_prop_ro("pairs", pairs_of, "From each kept output to its input.");
}

}  // namespace
}  // namespace blocq::python

NB_MODULE(_core, module) { blocq::python::define_module(module); }
