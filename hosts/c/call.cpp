#include "hosts/c/call.h"

#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "hosts/c/status.h"

using namespace blocq;
using namespace blocq::c_api;

namespace {

Tensor checked_view(const blocq_tensor& tensor) {
  const std::optional<DType> type = dtype_from_onnx(tensor.type);
  if (!type) fail("element type number ", tensor.type, " is not supported");
  if (tensor.rank < 0 || tensor.rank > limits::kMaxRank)
    fail("the rank is ", tensor.rank, ", but must be from 0 to ", limits::kMaxRank);
  if (tensor.rank > 0) required(tensor.shape, "the shape");
  Tensor view = Tensor::view(*type, Shape(tensor.shape, tensor.shape + tensor.rank), tensor.data);
  if (view.size() == 0) return {*type, view.shape()};
  if (reinterpret_cast<std::uintptr_t>(required(tensor.data, "the data")) % element_size(*type) != 0)
    fail("the data is not aligned for ", *type);
  return view;
}

Tensor view_of(const blocq_tensor& tensor, const char* role, const char* name) {
  try {
    return checked_view(tensor);
  } catch (const Error& error) {
    throw BadArgument(str(role, ' ', quote(name), ": ", error.what()));
  }
}

}  // namespace

void blocq_call::run(const Names& usual_outputs, FunctionRef<std::vector<Tensor>(const Names&)> run_model) {
  if (cancelled) throw Cancelled();
  const CancelScope scope([this] { return cancelled.load(); });
  const Names names = asked_for.empty() ? usual_outputs : Names(asked_for.begin(), asked_for.end());
  std::vector<Tensor> outputs = run_model(names);
  // The last run's results go only now, since the caller may have made them this run's inputs.
  results.clear();
  for (std::size_t i = 0; i < names.size(); ++i) results[names[i]] = std::move(outputs[i]);
}

blocq_status blocq_call_create(blocq_call** call) {
  return yield(call, "call", [] { return new blocq_call; });
}

blocq_status blocq_call_set_input(blocq_call* call, const char* name, const blocq_tensor* tensor) {
  return status_of([&] {
    required(call, "call");
    required(name, "name");
    if (tensor) {
      call->feeds.insert_or_assign(name, view_of(*tensor, "input", name));
    } else {
      call->feeds.erase(name);
    }
  });
}

blocq_status blocq_call_set_output(blocq_call* call, const char* name, const blocq_tensor* buffer) {
  return status_of([&] {
    required(call, "call");
    required(name, "name");
    if (buffer) {
      call->buffers.insert_or_assign(name, view_of(*buffer, "output", name));
    } else {
      call->buffers.erase(name);
    }
    call->asked_for.insert(name);
  });
}

blocq_status blocq_call_output(const blocq_call* call, const char* name, blocq_tensor* tensor) {
  return status_of([&] {
    const auto found = required(call, "call")->results.find(required(name, "name"));
    if (found == call->results.end())
      throw BadArgument("the call's latest successful run gave no output " + quote(name));
    const Tensor& result = found->second;
    *required(tensor, "tensor") = {static_cast<std::int32_t>(result.type()),
                                   static_cast<std::int32_t>(result.rank()), result.shape().data(),
                                   const_cast<void*>(result.data())};
  });
}

void blocq_call_cancel(blocq_call* call) {
  if (call) call->cancelled = true;
}

void blocq_call_uncancel(blocq_call* call) {
  if (call) call->cancelled = false;
}

void blocq_call_destroy(blocq_call* call) { delete call; }
