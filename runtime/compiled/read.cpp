#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/memory.h"
#include "ir/registry.h"
#include "runtime/compiled/attribute_kind.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/compiled/container.h"

namespace blocq::compiled {
namespace {

// Kernels trust that a byte holds nothing but its bool or 4-bit integer.
void check_elements(const Tensor& tensor) {
  const DType type = tensor.type();
  if (type != DType::Bool && type != DType::Int4 && type != DType::UInt4) return;
  const IntegerRange range = type == DType::Bool ? IntegerRange{0, 1} : range_of(type);
  for (const std::int8_t element : tensor.elements<std::int8_t>()) {
    if (element < range.lowest || element > range.highest)
      fail("a constant holds ", int{element}, ", which is no ", type);
  }
}

// The checksum only shows that the file is as someone wrote it, so everything is checked again.
class Reader {
 public:
  Reader(const Sections& sections, std::shared_ptr<const void> owner)
      : rest_(sections.description), elements_(sections.elements), owner_(std::move(owner)) {}

  Graph read() {
    Graph result = graph();
    if (!rest_.empty()) fail(rest_.size(), " bytes follow the graph");
    rest_ = elements_.subspan(end_of_tensors_);
    if (!rest_.empty()) result.metadata = metadata();
    return result;
  }

 private:
  std::span<const std::byte> take(std::size_t count) {
    if (count > rest_.size()) fail("the description ends early");
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::int64_t integer() {
    std::uint64_t zigzag = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint64_t>(take(1)[0]);
      zigzag |= (byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<std::int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1)));
    }
    fail("a number has more than 64 bits");
  }

  std::int64_t between(std::int64_t lowest, std::int64_t highest) {
    const std::int64_t value = integer();
    if (value < lowest || value > highest)
      fail("number ", value, " is not between ", lowest, " and ", highest);
    return value;
  }

  int index() { return static_cast<int>(between(-1, std::numeric_limits<int>::max())); }
  std::size_t count() { return between(0, std::ssize(rest_)); }
  float number() { return std::bit_cast<float>(static_cast<std::uint32_t>(between(0, UINT32_MAX))); }

  std::string text() {
    const std::span<const std::byte> bytes = take(count());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  template <class T>
  std::vector<T> list(T (Reader::*item)()) {
    std::vector<T> items;
    for (std::size_t left = count(); left > 0; --left) items.push_back((this->*item)());
    return items;
  }

  DType type() {
    const std::int64_t number = integer();
    const std::optional<DType> known = dtype_from_onnx(number);
    if (!known && number != 0) fail("element type number ", number, " is not supported");
    return known.value_or(DType::Undefined);
  }

  Tensor tensor() {
    const DType element = type();
    if (element == DType::Undefined) return {};
    Shape shape = list(&Reader::integer);
    const std::span<const std::byte> bytes = elements_.subspan(between(0, std::ssize(elements_)));
    if (element_count(shape) * element_size(element) > bytes.size())
      fail("a constant of shape ", shape, " runs past the end");
    const std::span<const std::byte> own = bytes.first(element_count(shape) * element_size(element));
    end_of_tensors_ = std::max(end_of_tensors_, elements_.size() - bytes.size() + own.size());
    const std::shared_ptr<const void> owner = owner_of(own);
    const Tensor view = Tensor::view(element, std::move(shape), bytes.data(), owner);
    check_elements(view);
    return owner ? view : view.clone();
  }

  /// Null if the elements must be copied. Each run, the bytes of one constant, has an owner of its own, so
  /// that a weight's pages are freed once a kernel has replaced it.
  std::shared_ptr<const void> owner_of(std::span<const std::byte> bytes) {
    if (!owner_ || bytes.empty() || reinterpret_cast<std::uintptr_t>(bytes.data()) % kAlignment != 0)
      return nullptr;
    const std::byte* end = bytes.data() + bytes.size();
    const auto next = runs_.upper_bound(bytes.data());
    // Equal constants share a run. Blocq writes no other overlap.
    if (next != runs_.end() && next->second.start < end)
      return next->second.start == bytes.data() && next->first == end ? next->second.owner : nullptr;
    return runs_.emplace(end, Run{bytes.data(), own_pages(bytes, owner_)}).first->second.owner;
  }

  Dim dim() { return {between(-1, INT64_MAX), text()}; }
  SourceNode source() { return {text(), text()}; }
  Value value() { return {info(), tensor()}; }

  ValueInfo info() {
    ValueInfo result{text(), type(), std::nullopt};
    if (between(0, 1) != 0) result.shape = list(&Reader::dim);
    if (result.shape && std::ssize(*result.shape) > limits::kMaxRank)
      fail("the rank of ", quote(result.name), " is past the limit");
    return result;
  }

  AttributeValue attribute_value() {
    switch (static_cast<AttributeKind>(between(0, static_cast<int>(AttributeKind::Graph)))) {
      case AttributeKind::Integer:
        return integer();
      case AttributeKind::Float:
        return number();
      case AttributeKind::String:
        return text();
      case AttributeKind::Integers:
        return list(&Reader::integer);
      case AttributeKind::Floats:
        return list(&Reader::number);
      case AttributeKind::Strings:
        return list(&Reader::text);
      case AttributeKind::Tensor:
        return tensor();
      default:
        return std::make_shared<const Graph>(graph());
    }
  }

  Node node() {
    Node result{nullptr, list(&Reader::index), list(&Reader::index), {text(), list(&Reader::index)}, index(),
                text()};
    OpSpec spec{text(), text(), index(), {}, result.outputs.size()};
    try {
      for (std::int64_t left = between(0, limits::kMaxAttributes); left > 0; --left) {
        std::string name = text();
        spec.attributes.set(std::move(name), attribute_value());
      }
      result.op = make_op(std::move(spec));
    } catch (const Error& error) {
      fail("node ", quote(result.span.name), ": ", error.what());
    }
    return result;
  }

  Metadata metadata() {
    Metadata result{text(), text(), text(), text(), text(), text(), integer(), {}};
    for (std::size_t left = count(); left > 0; --left) {
      const std::string key = text();
      result.properties[key] = text();
    }
    return result;
  }

  Graph graph() {
    if (depth_++ > limits::kMaxNesting) fail("subgraphs nest past the limit of ", limits::kMaxNesting);
    Graph result;
    result.sources = list(&Reader::source);
    result.values = list(&Reader::value);
    result.inputs = list(&Reader::index);
    result.outputs = list(&Reader::index);
    result.declared_outputs = list(&Reader::info);
    result.nodes = list(&Reader::node);
    for (const Node& node : result.nodes) {
      if (node.region >= std::ssize(result.nodes))
        fail(describe(node), ": there is no region number ", node.region);
    }
    verify(result);
    --depth_;
    return result;
  }

  struct Run {
    const std::byte* start;
    std::shared_ptr<const void> owner;
  };

  std::span<const std::byte> rest_;
  std::span<const std::byte> elements_;
  std::shared_ptr<const void> owner_;
  /// By where they end.
  std::map<const std::byte*, Run> runs_;
  /// Within the elements. The metadata starts there.
  std::size_t end_of_tensors_ = 0;
  int depth_ = 0;
};

}  // namespace
}  // namespace blocq::compiled

blocq::Graph blocq::read_compiled(const SharedBytes& file) {
  compiled::Reader reader(compiled::unseal(file.bytes), file.owner);
  try {
    return reader.read();
  } catch (const Error& error) {
    fail("the compiled file is faulty, or from a newer Blocq: ", error.what());
  }
}
