#include "call.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "arrays.h"
#include "blocq/text.h"
#include "dlpack.h"
#include "text.h"

namespace nb = nanobind;

namespace blocq::python {
namespace {

template <class Visit>
void for_each_item(nb::handle mapping, const char* what, const Visit& visit) {
  if (!nb::isinstance<nb::dict>(mapping) && !nb::hasattr(mapping, "keys")) {
    throw Error(std::string(what) + " must be a dict from names to arrays, not " +
                nb::inst_name(mapping).c_str());
  }
  // A copy, since converting a value runs Python code, during which another thread may change the dict.
  const nb::dict copy;
  surviving_exit([&] {
    if (PyDict_Update(copy.ptr(), mapping.ptr()) < 0) throw nb::python_error();
    for (const auto [key, value] : copy) visit(to_name(key), value);
  });
}

const RunOptions* to_run_options(nb::handle run_options) {
  RunOptions* options = nullptr;
  if (!run_options.is_none() && !nb::try_cast(run_options, options))
    throw Error("run_options must be a blocq.RunOptions or None");
  return options;
}

std::vector<std::string> to_output_names(nb::handle output_names) {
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

}  // namespace

HeldFeeds::HeldFeeds(const Session& session, nb::handle mapping) {
  for_each_item(mapping, "the inputs",
                [&](const std::string& name, nb::handle value) { add(session, name, value); });
}

void HeldFeeds::add(const Session& session, const std::string& name, nb::handle value) {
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

Call::Call(const Session& session, nb::handle output_names, nb::handle input_feed, nb::handle run_options,
           nb::handle out)
    : options_(to_run_options(run_options)),
      names_(to_output_names(output_names)),
      feeds_(session, input_feed) {
  if (out.is_none()) return;
  for_each_item(out, "out", [&](const std::string& name, nb::handle value) {
    try {
      add_buffer(name, value);
    } catch (const Error& error) {
      throw Error("output " + quote(name) + " can't be written into " + error.what());
    }
  });
}

void Call::add_buffer(const std::string& name, nb::handle value) {
  const nb::object array = is_array(value) ? nb::borrow(value) : from_dlpack(value, true);
  const std::optional<Tensor> buffer = to_buffer(array);
  if (!buffer)
    throw Error("an array that is not writable, C-contiguous, aligned and in the machine's byte order");
  buffers_[name] = *buffer;
  buffer_arrays_[name] = array;
}

nb::list Call::to_arrays(std::vector<Tensor> outputs) {
  for (auto& [name, buffer] : buffers_) adapt_to_numpy(buffer);
  nb::list arrays;
  for (Tensor& output : outputs) {
    const auto given = std::ranges::find_if(buffers_, [&](const auto& entry) {
      return entry.second.data() == output.data() && entry.second.shape() == output.shape() &&
             entry.second.type() == output.type();
    });
    arrays.append(given != buffers_.end() ? buffer_arrays_[given->first]
                                          : surviving_exit([&] { return to_array(std::move(output)); }));
  }
  return arrays;
}

}  // namespace blocq::python
