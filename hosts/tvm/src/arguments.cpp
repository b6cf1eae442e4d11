#include "arguments.h"

#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

namespace blocq::tvm_host {
namespace {

namespace ffi = tvm::ffi;

constexpr std::array<std::pair<DLDataType, DType>, 8> kTypes{{
    {{kDLFloat, 32, 1}, DType::Float32},
    {{kDLUInt, 8, 1}, DType::UInt8},
    {{kDLInt, 8, 1}, DType::Int8},
    {{kDLUInt, 16, 1}, DType::UInt16},
    {{kDLInt, 16, 1}, DType::Int16},
    {{kDLInt, 32, 1}, DType::Int32},
    {{kDLInt, 64, 1}, DType::Int64},
    {{kDLBool, 8, 1}, DType::Bool},
}};

Error bad_argument(int index, const std::string& cause) {
  return Error("argument " + std::to_string(index) + " " + cause);
}

std::string describe(DType type, const Shape& shape) {
  return std::string(to_string(type)) + to_string(shape);
}

Tensor view_of(ffi::PackedArgs arguments, int index) {
  const DLTensor* tensor = arguments[index].try_cast<DLTensor*>().value_or(nullptr);
  if (!tensor) throw bad_argument(index, "is not a tensor");
  if (tensor->device.device_type != kDLCPU) throw bad_argument(index, "is not on the CPU");
  if (!ffi::IsContiguous(*tensor)) throw bad_argument(index, "is not contiguous");
  for (const auto& [host_type, type] : kTypes) {
    if (host_type == tensor->dtype) {
      return Tensor::view(type, Shape(tensor->shape, tensor->shape + tensor->ndim),
                          static_cast<const std::byte*>(tensor->data) + tensor->byte_offset);
    }
  }
  throw bad_argument(index, "has the type " + std::string(ffi::DLDataTypeToString(tensor->dtype)));
}

/// The region's graph takes a symbolic size as the shape of an empty tensor, which a plan can depend on.
Tensor size_as_tensor(std::int64_t size) { return Tensor::view(DType::UInt8, {0, size}, ""); }

std::vector<Tensor> inputs_of(ffi::PackedArgs arguments, int count) {
  std::vector<Tensor> inputs;
  for (int index = 0; index < count; ++index) {
    if (const auto sizes = arguments[index].as<ffi::Shape>()) {
      for (const std::int64_t size : *sizes) inputs.push_back(size_as_tensor(size));
    } else if (const auto size = arguments[index].as<std::int64_t>()) {
      inputs.push_back(size_as_tensor(*size));
    } else {
      inputs.push_back(view_of(arguments, index));
    }
  }
  return inputs;
}

}  // namespace

void run_region(const Session& session, ffi::PackedArgs arguments) {
  const int first_output = arguments.size() - static_cast<int>(session.outputs().size());
  const std::vector<Tensor> inputs = inputs_of(arguments, first_output);
  if (first_output < 0 || inputs.size() != session.inputs().size()) {
    throw Error("it takes " + std::to_string(session.inputs().size()) + " inputs and then " +
                std::to_string(session.outputs().size()) + " outputs, but got " +
                std::to_string(arguments.size()) + " arguments");
  }
  session.run_into(inputs, [&](std::size_t output, DType type, const Shape& shape) {
    const int index = first_output + static_cast<int>(output);
    Tensor buffer = view_of(arguments, index);
    if (buffer.type() != type || buffer.shape() != shape) {
      throw bad_argument(index, "is " + describe(buffer.type(), buffer.shape()) + ", but that output is " +
                                    describe(type, shape));
    }
    return buffer.data();
  });
}

}  // namespace blocq::tvm_host
