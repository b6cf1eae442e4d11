#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/memory.h"
#include "ir/bodies.h"
#include "ops/blockwise/dense.h"
#include "runtime/compiled/attribute_kind.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/compiled/container.h"
#include "runtime/compiled/hash.h"
#include "runtime/compiled/stored_weights.h"

namespace blocq::compiled {
namespace {

using Bytes = std::span<const std::byte>;

// Gives each distinct run of elements one place.
class ElementSection {
 public:
  std::size_t place(const Tensor& tensor) {
    const Bytes bytes(tensor.data<std::byte>(), tensor.byte_size());
    const std::uint64_t key = hash(bytes);
    for (auto [run, end] = runs_.equal_range(key); run != end; ++run) {
      if (std::ranges::equal(run->second.bytes, bytes)) return run->second.offset;
    }
    const std::size_t offset = round_up(size_, kAlignment);
    runs_.emplace(key, Run{bytes, offset});
    size_ = offset + bytes.size();
    return offset;
  }

  std::size_t size() const { return size_; }

  void copy_to(std::byte* section) const {
    for (const auto& [key, run] : runs_) std::ranges::copy(run.bytes, section + run.offset);
  }

 private:
  struct Run {
    Bytes bytes;
    std::size_t offset;
  };

  std::unordered_multimap<std::uint64_t, Run> runs_;
  std::size_t size_ = 0;
};

// Numbers the values in order of first use, and equal constants of one name alike, so that the file does not
// show which passes ran on this CPU.
class Numbering {
 public:
  Numbering(const Graph& graph, ElementSection& elements) : numbers_(graph.values.size(), kNoValue) {
    std::map<std::tuple<std::string_view, DType, Shape, std::size_t>, ValueId> constants;
    const auto use = [&](ValueId id) {
      if (id == kNoValue || numbers_[id] != kNoValue) return;
      const Value& value = graph.values[id];
      const auto next = static_cast<ValueId>(values_.size());
      numbers_[id] = next;
      if (const Tensor* tensor = graph.constant(id))
        numbers_[id] =
            constants.try_emplace({value.name, value.type, tensor->shape(), elements.place(*tensor)}, next)
                .first->second;
      if (numbers_[id] == next) values_.push_back(&value);
    };
    std::ranges::for_each(graph.inputs, use);
    for (const Node& node : graph.nodes) {
      std::ranges::for_each(node.inputs, use);
      std::ranges::for_each(node.outputs, use);
    }
    std::ranges::for_each(graph.outputs, use);
  }

  const std::vector<const Value*>& values() const { return values_; }

  Ints of(const std::vector<ValueId>& ids) const {
    Ints numbers;
    for (const ValueId id : ids) numbers.push_back(id == kNoValue ? kNoValue : numbers_[id]);
    return numbers;
  }

 private:
  std::vector<ValueId> numbers_;
  std::vector<const Value*> values_;
};

class Writer {
 public:
  // The graph must outlive the writer.
  explicit Writer(const Graph& graph) {
    put(graph);
    description_ = std::exchange(written_, {});
    if (graph.metadata != Metadata()) put(graph.metadata);
    metadata_ = std::exchange(written_, {});
  }

  std::vector<std::byte> file(std::uint32_t version) const {
    const std::size_t start = elements_offset(description_.size());
    std::vector<std::byte> bytes(start + elements_.size() + metadata_.size());
    std::ranges::copy(description_, bytes.data() + kHeaderSize);
    elements_.copy_to(bytes.data() + start);
    // Last, where readers that know of no metadata never look.
    std::ranges::copy(metadata_, bytes.data() + start + elements_.size());
    seal(bytes, description_.size(), version);
    return bytes;
  }

 private:
  template <class Integer>
    requires std::is_integral_v<Integer> || std::is_enum_v<Integer>
  void put(Integer integer) {
    const auto value = static_cast<std::int64_t>(integer);
    auto zigzag = static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
    for (; zigzag >= 0x80; zigzag >>= 7) written_.push_back(static_cast<std::byte>(zigzag | 0x80));
    written_.push_back(static_cast<std::byte>(zigzag));
  }

  void put(float number) { put(std::bit_cast<std::uint32_t>(number)); }

  void put(const std::string& text) {
    put(text.size());
    for (const char c : text) written_.push_back(static_cast<std::byte>(c));
  }

  template <class T>
  void put(const std::vector<T>& list) {
    put(list.size());
    for (const T& item : list) put(item);
  }

  template <class First, class... Rest>
  void put_all(const First& first, const Rest&... rest) {
    put(first);
    (put(rest), ...);
  }

  void put(const Tensor& tensor) {
    put(tensor.type());
    if (tensor.defined()) put_all(tensor.shape(), elements_.place(tensor));
  }

  void put(const Dim& dim) { put_all(dim.size, dim.symbol); }
  void put(const SourceNode& source) { put_all(source.name, source.op_type); }
  void put(const Subgraph& graph) { put(*graph); }

  void put(const ValueInfo& info) {
    put_all(info.name, info.type, info.shape.has_value());
    if (info.shape) put(*info.shape);
  }

  void put(const Attributes::Entry& attribute) {
    constexpr std::array<AttributeKind, std::variant_size_v<AttributeValue>> kKinds = {
        AttributeKind::Integer, AttributeKind::Float,   AttributeKind::String, AttributeKind::Integers,
        AttributeKind::Floats,  AttributeKind::Strings, AttributeKind::Tensor, AttributeKind::Graph};
    put_all(attribute.first, kKinds[attribute.second.index()]);
    std::visit([this](const auto& value) { put(value); }, attribute.second);
  }

  void put(const Metadata& metadata) {
    put_all(metadata.producer_name, metadata.producer_version, metadata.graph_name, metadata.domain,
            metadata.description, metadata.graph_description, metadata.version, metadata.properties.size());
    for (const auto& [key, value] : metadata.properties) put_all(key, value);
  }

  void put(const Graph& graph) {
    const Numbering numbering(graph, elements_);
    put_all(graph.sources, numbering.values().size());
    for (const Value* value : numbering.values())
      put_all(static_cast<const ValueInfo&>(*value), value->constant);
    put_all(numbering.of(graph.inputs), numbering.of(graph.outputs), graph.declared_outputs,
            graph.nodes.size());
    for (const Node& node : graph.nodes) {
      const OpSpec& spec = node.op->spec();
      put_all(numbering.of(node.inputs), numbering.of(node.outputs), node.span.name, node.span.sources,
              node.region, node.reason);
      put_all(spec.domain, spec.type, spec.opset, spec.attributes.entries());
    }
  }

  /// Where put() appends.
  std::vector<std::byte> written_;
  std::vector<std::byte> description_;
  std::vector<std::byte> metadata_;
  ElementSection elements_;
};

}  // namespace
}  // namespace blocq::compiled

std::vector<std::byte> blocq::write_compiled(const Graph& graph) {
  const Graph stored = compiled::with_stored_layouts(graph);
  const bool mapped = any_node(graph, [](const Node& node) { return node.as<FusedBlockDense>() != nullptr; });
  return compiled::Writer(stored).file(mapped ? compiled::kMappedVersion : compiled::kFirstVersion);
}
