#include "runtime/session/output_buffers.h"

#include <map>

#include "base/text.h"
#include "runtime/session/feeds.h"

namespace blocq {

GivenBuffers::GivenBuffers(const Model& model, const OutputBuffers& buffers)
    : model_(model), buffers_(buffers) {
  std::multimap<const std::byte*, const OutputBuffers::value_type*> by_address;
  for (const auto& entry : buffers) {
    index_of(model.portable.declared_outputs, entry.first, "output");
    if (entry.second.size() > 0) by_address.emplace(entry.second.data<std::byte>(), &entry);
  }
  const OutputBuffers::value_type* previous = nullptr;
  for (const auto& [start, entry] : by_address) {
    if (previous && std::less()(start, previous->second.data<std::byte>() + previous->second.byte_size()))
      fail("the buffers for outputs ", quote(previous->first), " and ", quote(entry->first), " overlap");
    previous = entry;
  }
}

Tensor GivenBuffers::find(std::size_t index, DType type, const Shape& shape) const {
  const auto found = buffers_.find(model_.portable.declared_outputs[index].name);
  if (found == buffers_.end()) return {};
  const auto& [name, buffer] = *found;
  if (buffer.type() != type || buffer.shape() != shape) {
    fail("output ", quote(name), " is ", type, ' ', shape, ", but its buffer is ", buffer.type(), ' ',
         buffer.shape());
  }
  return buffer;
}

Tensor GivenBuffers::find_or_make(std::size_t index, DType type, const Shape& shape) const {
  Tensor buffer = find(index, type, shape);
  return buffer.defined() ? std::move(buffer) : model_.new_output(type, shape);
}

}  // namespace blocq
