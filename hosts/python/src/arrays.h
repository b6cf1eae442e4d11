#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "blocq/tensor.h"

// NumPy's own C API, since the buffer protocol and DLPack cannot carry the types of ml_dtypes.
namespace blocq::python {

void import_numpy();

bool is_array(nanobind::handle object);

/// Views the array if it is dense, aligned and in the machine's byte order, and copies it otherwise. `array`
/// becomes the object that must outlive the tensor. Throws if Blocq lacks the type.
Tensor to_tensor(nanobind::object& array);

/// A view of the array's own memory, if a call can write a dense tensor there. Throws if Blocq lacks the
/// type.
std::optional<Tensor> to_buffer(nanobind::handle array);

/// Clears the high half of each byte of an int4 output, as ml_dtypes expects.
void adapt_to_numpy(Tensor& output);

/// The array shares the tensor's elements.
nanobind::object to_array(Tensor tensor);

/// An array over memory that `owner` keeps alive. Strides count bytes; null stands for dense ones.
nanobind::object view_as_array(const Tensor& layout, const std::int64_t* strides, bool writable,
                               nanobind::object owner);

}  // namespace blocq::python
