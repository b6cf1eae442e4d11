#include "import/file/model_file.h"

#include <google/protobuf/io/coded_stream.h>

#include <limits>
#include <optional>

#include "base/function_ref.h"
#include "base/limits.h"
#include "base/text.h"
#include "import/file/file_kind.h"

namespace blocq {
namespace {

using Bytes = std::span<const std::byte>;

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Steps over the fields of one protobuf message.
class FieldScanner {
 public:
  explicit FieldScanner(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  // Steps over a field, and returns its contents if it is the length-delimited field `wanted`.
  std::optional<Bytes> next(int wanted) {
    const std::uint64_t tag = varint();
    switch (tag & 7) {
      case kVarint:
        varint();
        break;
      case kFixed64:
        take(8);
        break;
      case kFixed32:
        take(4);
        break;
      case kDelimited:
        if (const Bytes contents = take(varint()); tag >> 3 == static_cast<std::uint64_t>(wanted))
          return contents;
        break;
      default:
        fail("it is damaged: it has a protobuf field of an unknown kind");
    }
    return std::nullopt;
  }

 private:
  Bytes take(std::uint64_t count) {
    if (count > rest_.size()) {
      fail("it is cut short or damaged: at least ", count - rest_.size(),
           " more bytes should follow, as after an incomplete download");
    }
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint64_t>(take(1)[0]);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fail("it is damaged: it has a number of more than 64 bits");
  }

  Bytes rest_;
};

void merge(Bytes bytes, google::protobuf::MessageLite& message) {
  if (bytes.empty()) return;
  if (bytes.size() > std::numeric_limits<int>::max())
    fail("it has more than 2 GB outside its initializers; save it with external data");
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph is three messages deep. The slack lets the importer name the node that nests too deeply.
  stream.SetRecursionLimit(3 * limits::kMaxNesting + 32);
  if (!message.MergePartialFromCodedStream(&stream) || !stream.ConsumedEntireMessage())
    fail("it is damaged, or nests graphs past the limit of ", limits::kMaxNesting);
}

// Parses a message, but hands each occurrence of one field to `divert`.
void parse_except(Bytes bytes, google::protobuf::MessageLite& message, int field,
                  FunctionRef<void(Bytes)> divert) {
  FieldScanner scanner(bytes);
  Bytes pending = bytes;
  while (!scanner.rest().empty()) {
    const std::size_t left = scanner.rest().size();
    if (const std::optional<Bytes> contents = scanner.next(field)) {
      merge(pending.first(pending.size() - left), message);
      divert(*contents);
      pending = scanner.rest();
    }
  }
  merge(pending, message);
}

void parse_tensor_into(Bytes bytes, onnx::TensorProto& tensor, RawData& raw) {
  parse_except(bytes, tensor, onnx::TensorProto::kRawDataFieldNumber,
               [&](Bytes data) { raw[&tensor] = data; });
}

RawData parse_model_fields(Bytes bytes, onnx::ModelProto& model) {
  RawData raw;
  parse_except(bytes, model, onnx::ModelProto::kGraphFieldNumber, [&](Bytes graph_bytes) {
    onnx::GraphProto& graph = *model.mutable_graph();
    parse_except(graph_bytes, graph, onnx::GraphProto::kInitializerFieldNumber,
                 [&](Bytes tensor) { parse_tensor_into(tensor, *graph.add_initializer(), raw); });
  });
  if (!model.has_graph())
    fail("it has no graph, so it is cut short or is another kind of protobuf file, such as a tensor");
  return raw;
}

RawData explaining_failure(Bytes bytes, std::string_view expected, FunctionRef<RawData()> parse) {
  if (bytes.empty()) fail("the file is empty (0 bytes)");
  try {
    return parse();
  } catch (const Error& error) {
    if (const std::string_view kind = guess_file_kind(bytes); !kind.empty())
      fail("this is not ", expected, ": it looks like ", kind);
    // Writers put fields in order, and the first of a model or a tensor is a number, field 1 or 2.
    if (bytes[0] != std::byte{0x08} && bytes[0] != std::byte{0x10}) fail("this is not ", expected);
    fail("cannot read this as ", expected, ": ", error.what());
  }
}

}  // namespace

RawData parse_model(Bytes bytes, onnx::ModelProto& model) {
  return explaining_failure(bytes, "an ONNX model", [&] { return parse_model_fields(bytes, model); });
}

RawData parse_tensor(Bytes bytes, onnx::TensorProto& tensor) {
  return explaining_failure(bytes, "an ONNX tensor", [&] {
    RawData raw;
    parse_tensor_into(bytes, tensor, raw);
    if (!tensor.has_data_type()) fail("it has no element type");
    return raw;
  });
}

}  // namespace blocq
