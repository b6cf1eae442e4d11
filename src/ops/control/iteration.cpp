#include "ops/control/iteration.h"

#include <algorithm>

#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {

void ScanOutputs::append(std::span<Tensor> results) {
  handles_.add(results.size() * kTensorHandleBytes);
  for (std::size_t i = 0; i < results.size(); ++i) iterations[i].push_back(std::move(results[i]));
}

void check_carried(InputTypes taken, InputTypes given) {
  if (given.size() < taken.size())
    fail("its body takes ", taken.size(), " carried values, but yields only ", given.size());
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (taken[i] != given[i])
      fail("its body takes carried value ", i, " as ", taken[i], ", but yields it as ", given[i]);
  }
}

Tensor stack(const std::vector<Tensor>& parts, std::int64_t axis) {
  Shape shape = parts[0].shape();
  axis = normalize_axis(axis, std::ssize(shape) + 1);
  shape.insert(shape.begin() + axis, std::ssize(parts));
  Tensor result(parts[0].type(), shape);
  const AxisView view = view_around(shape, axis);
  const std::size_t run = view.inner * element_size(result.type());
  for (std::int64_t i = 0; i < view.size; ++i) {
    if (parts[i].shape() != parts[0].shape())
      fail("a scan output has shape ", parts[0].shape(), " in one iteration and ", parts[i].shape(),
           " in another");
    for (std::int64_t outer = 0; run > 0 && outer < view.outer; ++outer)
      std::copy_n(parts[i].data<std::byte>() + outer * run, run,
                  result.data<std::byte>() + (outer * view.size + i) * run);
  }
  return result;
}

Shape without_axis(Shape shape, std::int64_t axis) {
  shape.erase(shape.begin() + normalize_axis(axis, std::ssize(shape)));
  return shape;
}

Tensor take(const Tensor& tensor, std::int64_t axis, std::int64_t index) {
  const AxisView view = view_around(tensor.shape(), axis);
  Tensor part(tensor.type(), without_axis(tensor.shape(), axis));
  const std::size_t run = view.inner * element_size(tensor.type());
  for (std::int64_t outer = 0; run > 0 && outer < view.outer; ++outer)
    std::copy_n(tensor.data<std::byte>() + (outer * view.size + index) * run, run,
                part.data<std::byte>() + outer * run);
  return part;
}

}  // namespace blocq
