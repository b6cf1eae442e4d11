#include "text.h"

#include <nanobind/stl/string.h>

#include "blocq/text.h"

namespace nb = nanobind;

namespace blocq::python {

nb::str to_str(std::string_view text, const char* errors) {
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

}  // namespace blocq::python
