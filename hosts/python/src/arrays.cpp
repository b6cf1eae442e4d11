#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <string>

namespace nb = nanobind;

namespace blocq::python {
namespace {

static_assert(std::is_same_v<npy_intp, Shape::value_type>);

struct NativeType {
  DType type;
  int number;
};

constexpr std::array<NativeType, 14> kNativeTypes = {{
    {DType::Float32, NPY_FLOAT32},
    {DType::Int64, NPY_INT64},
    {DType::UInt8, NPY_UINT8},
    {DType::Int8, NPY_INT8},
    {DType::Int32, NPY_INT32},
    {DType::Bool, NPY_BOOL},
    {DType::Float16, NPY_FLOAT16},
    {DType::Float64, NPY_FLOAT64},
    {DType::Int16, NPY_INT16},
    {DType::UInt16, NPY_UINT16},
    {DType::UInt32, NPY_UINT32},
    {DType::UInt64, NPY_UINT64},
    // The same sizes under other numbers.
    {DType::Int64, NPY_LONGLONG},
    {DType::UInt64, NPY_ULONGLONG},
}};

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

DType type_of(nb::handle array) {
  const auto* native = std::ranges::find(kNativeTypes, PyArray_TYPE(as_array(array)), &NativeType::number);
  if (native != kNativeTypes.end()) return native->type;
  const std::string name = nb::str(array.attr("dtype").attr("name")).c_str();
  for (const DType type : {DType::BFloat16, DType::Int4, DType::UInt4}) {
    if (name == to_string(type)) return type;
  }
  throw Error("an array of " + name);
}

// Returns a new reference.
PyArray_Descr* descriptor_of(DType type) {
  const auto* native = std::ranges::find(kNativeTypes, type, &NativeType::type);
  if (native != kNativeTypes.end()) return PyArray_DescrFromType(native->number);
  const std::string name(to_string(type));
  nb::object dtype = nb::module_::import_("blocq._feeds").attr("numpy_type")(name.c_str());
  return reinterpret_cast<PyArray_Descr*>(dtype.release().ptr());
}

// ml_dtypes keeps a 4-bit integer in the low half of a byte, where Blocq extends the sign.
Tensor widen_4bit(const Tensor& tensor) {
  Tensor wide(tensor.type(), tensor.shape());
  const int sign = tensor.type() == DType::Int4 ? 8 : 0;
  std::ranges::transform(tensor.elements<std::uint8_t>(), wide.data<std::int8_t>(),
                         [sign](int byte) { return static_cast<std::int8_t>(((byte & 15) ^ sign) - sign); });
  return wide;
}

Tensor view_of(nb::handle array, DType type) {
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  return Tensor::view(type, Shape(sizes, sizes + PyArray_NDIM(as_array(array))),
                      PyArray_DATA(as_array(array)));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()) != 0; }

Tensor to_tensor(nb::object& array) {
  const DType type = type_of(array);
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    array = checked(PyArray_FromArray(as_array(array), descriptor_of(type), NPY_ARRAY_CARRAY_RO));
  }
  Tensor tensor = view_of(array, type);
  if (type == DType::Int4 || type == DType::UInt4) return widen_4bit(tensor);
  return tensor;
}

std::optional<Tensor> to_buffer(nb::handle array) {
  if (!PyArray_ISCARRAY(as_array(array))) return std::nullopt;
  return view_of(array, type_of(array));
}

void adapt_to_numpy(Tensor& output) {
  if (output.type() != DType::Int4) return;
  for (std::uint8_t& byte : std::span(output.data<std::uint8_t>(), output.size())) byte &= 15;
}

nb::object to_array(Tensor tensor) {
  adapt_to_numpy(tensor);
  auto* held = new Tensor(std::move(tensor));
  nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  return view_as_array(*held, nullptr, true, std::move(owner));
}

nb::object view_as_array(const Tensor& layout, const std::int64_t* strides, bool writable, nb::object owner) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descriptor_of(layout.type()), static_cast<int>(layout.rank()), layout.shape().data(),
      strides, const_cast<void*>(layout.data()), writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace blocq::python
