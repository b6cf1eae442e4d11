#pragma once

#include <nanobind/nanobind.h>

#include "blocq/tensor.h"

// NumPy's own C API, since the buffer protocol and DLPack cannot carry the types of ml_dtypes.
namespace blocq::python {

void import_numpy();

bool is_array(nanobind::handle object);

/// Views the array if it is dense, aligned and in the machine's byte order, and copies it otherwise. `array`
/// becomes the object that must outlive the tensor. Throws if Blocq lacks the type.
Tensor to_tensor(nanobind::object& array);

/// The array shares the tensor's elements.
nanobind::object to_array(Tensor tensor);

}  // namespace blocq::python
