#pragma once

#include <nanobind/nanobind.h>

// NumPy's own DLPack functions lack bfloat16, and most of its versions import only read-only arrays.
namespace blocq::python {

/// A NumPy array that views another library's tensor. An error's text describes the object.
nanobind::object from_dlpack(nanobind::handle tensor, bool writable);

/// An object with __dlpack__ that views a NumPy array, or a dense copy of it.
nanobind::object to_dlpack(nanobind::object array);

}  // namespace blocq::python
