#include "runtime/plan/run/call_context.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "ir/bodies.h"

namespace blocq {

void* allocate_output(const OutputAllocator& allocate, std::size_t index, DType type, const Shape& shape) {
  void* memory = allocate(index, type, shape);
  if (!memory && element_count(shape) > 0) fail("the allocator gave no memory for output ", index);
  return memory;
}

bool overlaps(const void* one, std::size_t one_bytes, const void* other, std::size_t other_bytes) {
  const auto a = reinterpret_cast<std::uintptr_t>(one);
  const auto b = reinterpret_cast<std::uintptr_t>(other);
  return std::max(a, b) < std::min(a + one_bytes, b + other_bytes);
}

void CallContext::time(int node, std::string kernel, std::int64_t macs, FunctionRef<void()> action) const {
  StepProfile step{.name = "outputs", .kernel = std::move(kernel), .macs = macs};
  if (node >= 0) {
    const Span& span = graph.nodes[node].span;
    step.name = span.name;
    step.layer = layers[node];
    // A node with bodies also spans what has moved into them.
    const bool has_own_work = bodies_of(*graph.nodes[node].op).empty();
    for (const int index : span.sources) {
      const SourceNode& source = graph.sources[index];
      if (has_own_work || is_part_of(span.name, source)) step.sources.push_back(source.name);
    }
  }
  profiler->time(std::move(step), repeats, action);
}

}  // namespace blocq
