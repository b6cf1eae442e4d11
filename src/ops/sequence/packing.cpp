#include "ops/sequence/packing.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "base/text.h"

namespace blocq {
namespace {

std::int64_t words_of_elements(const Tensor& item) {
  return divide_up(static_cast<std::int64_t>(item.byte_size()), std::int64_t{sizeof(std::int64_t)});
}

}  // namespace

Tensor pack_sequence(std::span<const Tensor> items) {
  std::int64_t words = 0;
  for (const Tensor& item : items) words += 2 + item.rank() + words_of_elements(item);
  Tensor packed(kPackedType, {words});
  auto* next = packed.data<std::int64_t>();
  for (const Tensor& item : items) {
    *next++ = static_cast<std::int64_t>(item.type());
    *next++ = item.rank();
    next = std::ranges::copy(item.shape(), next).out;
    if (item.size() == 0) continue;
    next[words_of_elements(item) - 1] = 0;
    std::copy_n(item.data<std::byte>(), item.byte_size(), reinterpret_cast<std::byte*>(next));
    next += words_of_elements(item);
  }
  return packed;
}

std::vector<Tensor> unpack_sequence(const Tensor& packed) {
  std::span<const std::int64_t> rest = packed.elements<std::int64_t>();
  const auto take = [&](std::int64_t count) {
    if (count < 0 || count > std::ssize(rest)) fail("its input is not a sequence");
    return std::exchange(rest, rest.subspan(count)).first(count);
  };
  std::vector<Tensor> items;
  while (!rest.empty()) {
    const std::optional<DType> type = dtype_from_onnx(take(1)[0]);
    if (!type) fail("its input is not a sequence");
    const std::span<const std::int64_t> shape = take(take(1)[0]);
    items.push_back(Tensor::view(*type, {shape.begin(), shape.end()}, rest.data()));
    take(words_of_elements(items.back()));
  }
  return items;
}

}  // namespace blocq
