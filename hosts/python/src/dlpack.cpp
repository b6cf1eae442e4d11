#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <string>

#include "arrays.h"

namespace nb = nanobind;

namespace blocq::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ExchangedType {
  DType type;
  Code code;

  nb::dlpack::dtype in_dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * element_size(type)), 1};
  }
};

constexpr std::array<ExchangedType, 13> kTypes = {{
    {DType::Float16, Code::Float},
    {DType::Float32, Code::Float},
    {DType::Float64, Code::Float},
    {DType::BFloat16, Code::Bfloat},
    {DType::Int8, Code::Int},
    {DType::Int16, Code::Int},
    {DType::Int32, Code::Int},
    {DType::Int64, Code::Int},
    {DType::UInt8, Code::UInt},
    {DType::UInt16, Code::UInt},
    {DType::UInt32, Code::UInt},
    {DType::UInt64, Code::UInt},
    {DType::Bool, Code::Bool},
}};

template <class Imported>
nb::object view_of(nb::handle tensor) {
  const std::string kind = nb::inst_name(tensor).c_str();
  Imported imported;
  if (!nb::try_cast(tensor, imported, /*convert=*/false) || !imported.is_valid()) {
    throw Error("a " + kind + " that does not offer " + (Imported::ReadOnly ? "" : "writable ") +
                "CPU memory through DLPack");
  }
  const auto* known = std::ranges::find(kTypes, imported.dtype(), &ExchangedType::in_dlpack);
  if (known == kTypes.end()) throw Error("a " + kind + " of a type that Blocq lacks");
  Shape shape;
  Shape strides;
  for (std::size_t axis = 0; axis < imported.ndim(); ++axis) {
    shape.push_back(imported.shape(axis));
    strides.push_back(imported.stride(axis) * imported.itemsize());
  }
  const Tensor layout = Tensor::view(known->type, shape, imported.data());
  nb::capsule owner(new Imported(imported), [](void* held) noexcept { delete static_cast<Imported*>(held); });
  return view_as_array(layout, strides.data(), !Imported::ReadOnly, std::move(owner));
}

}  // namespace

nb::object from_dlpack(nb::handle tensor, bool writable) {
  return writable ? view_of<nb::ndarray<nb::device::cpu>>(tensor)
                  : view_of<nb::ndarray<nb::device::cpu, nb::ro>>(tensor);
}

nb::object to_dlpack(nb::object array) {
  if (!is_array(array))
    throw Error(std::string("expected a NumPy array, got ") + nb::inst_name(array).c_str());
  std::optional<Tensor> tensor = to_buffer(array);
  if (!tensor) {
    array = array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="), "C");
    tensor = to_buffer(array);
  }
  const auto* known = std::ranges::find(kTypes, tensor->type(), &ExchangedType::type);
  if (known == kTypes.end()) throw Error("DLPack cannot hold " + std::string(to_string(tensor->type())));
  const std::vector<std::size_t> shape(tensor->shape().begin(), tensor->shape().end());
  return nb::ndarray<nb::array_api>(tensor->data(), shape.size(), shape.data(), array, nullptr,
                                    known->in_dlpack(), nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace blocq::python
