#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

// Names may hold any bytes. Like file names in Python, those that are not UTF-8 become lone surrogates.
namespace blocq::python {

nanobind::str to_str(std::string_view text, const char* errors = "surrogateescape");
/// Takes a str or bytes.
std::string to_name(nanobind::handle name);

}  // namespace blocq::python
