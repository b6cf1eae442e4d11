#include "partition/legalize.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/dtype.h"
#include "ir/bodies.h"
#include "ops/attention/attention.h"
#include "ops/fused/norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "partition/byte_shift.h"
#include "partition/signedness.h"

namespace blocq {
namespace {

/// The same real numbers in the other 8-bit type.
void shift(Quantization& quantization) {
  quantization.zero_point += quantization.type == DType::Int8 ? 128 : -128;
  quantization.type = shifted_type(quantization.type);
}

void shift_result(Epilogue& epilogue) {
  if (epilogue.table) {
    epilogue.table->result_type = shifted_type(epilogue.table->result_type);
    for (std::uint8_t& byte : epilogue.table->bytes) byte ^= 0x80U;
  } else if (epilogue.output) {
    shift(*epilogue.output);
  }
}

/// Shifts the input's type. A table that is indexed directly by the input is rotated to match, so that no
/// requantization is needed.
void shift_input(Quantization& input, Epilogue& epilogue) {
  if (epilogue.table && epilogue.output && *epilogue.output == input) {
    shift(*epilogue.output);
    std::ranges::rotate(epilogue.table->bytes, epilogue.table->bytes.begin() + 128);
  }
  shift(input);
}

OpPtr converter_from(DType type) {
  const Quantization from{type, 1, 0};
  Quantization to = from;
  shift(to);
  return std::make_shared<FusedPointwise>(PointwiseParams{from, {.output = to}});
}

bool all_zero(const Tensor& bytes) {
  return std::ranges::all_of(bytes.elements<std::uint8_t>(), [](std::uint8_t byte) { return byte == 0; });
}

/// Rebuilds the node list. Where possible, a node yields its result directly in the wanted type; that value
/// is the twin of the original. A conversion back to the original follows, and is removed if nothing reads
/// it. Other values are converted where they are read.
class Legalizer {
 public:
  Legalizer(Graph& graph, DType data_type)
      : graph_(graph),
        data_type_(data_type),
        to_shift_(values_to_shift(graph, data_type)),
        twins_(graph.values.size(), kNoValue) {}

  void run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    for (const Node& node : nodes) names_.insert(node.span.name);
    for (Node& node : nodes) {
      parts_ = 0;
      bool shifts_result = false;
      if (node.region != kNoRegion) blaming(node, [&] { shifts_result = rewrite(node); });
      if (shifts_result) {
        append_with_twins(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    remove_unused(graph_);
  }

 private:
  /// Returns whether the node now yields the other type.
  bool rewrite(Node& node) {
    const bool wanted = to_shift_[node.outputs[0]];
    if (const auto* contraction = node.as<Contraction>()) {
      ContractionParams params = contraction->common();
      if (quantized_contraction(graph_, node)) {
        shift_operand(node, kData, kDataZeroPoint, data_type_, std::nullopt);
        shift_operand(node, kWeight, kWeightZeroPoint, DType::Int8, params.packing);
      }
      adapt(node, params.epilogue, kFirstEpilogueOperand);
      if (params.epilogue != contraction->common().epilogue) node.op = contraction->with(std::move(params));
    } else if (const auto* pointwise = node.as<FusedPointwise>()) {
      adapt_unary(node, *pointwise);
    } else if (const auto* pool = node.as<FusedPool>()) {
      adapt_unary(node, *pool);
    } else if (const auto* norm = node.as<FusedNorm>()) {
      adapt_norm(node, *norm);
    } else if (const auto* attention = node.as<FusedAttention>()) {
      adapt_attention(node, attention->params());
    } else {
      const std::vector<std::size_t> moved = wanted ? moved_inputs(graph_, node) : std::vector<std::size_t>();
      const DType type = graph_.type_of(node.outputs[0]);
      for (const std::size_t index : moved) shift_or_zero(node, index, type);
      return !moved.empty();
    }
    return wanted;
  }

  template <class Fused>
  void adapt_unary(Node& node, const Fused& op) {
    auto params = op.params();
    if (params.input && take_twin(node.inputs[0])) shift_input(*params.input, params.epilogue);
    adapt(node, params.epilogue, 1);
    node.op = std::make_shared<Fused>(std::move(params));
  }

  void adapt_norm(Node& node, const FusedNorm& op) {
    NormParams params = op.params();
    if (params.before.input && take_twin(node.inputs[0])) shift(*params.before.input);
    adapt(node, params.before.epilogue, 1);
    adapt(node, params.epilogue, op.first_epilogue_operand());
    node.op = std::make_shared<FusedNorm>(std::move(params));
  }

  /// Attention reads and writes either type at the same cost.
  void adapt_attention(Node& node, AttentionParams params) {
    for (std::size_t i = 0; i < params.operands.size(); ++i) {
      if (params.operands[i].stored && take_twin(node.inputs[i])) shift(*params.operands[i].stored);
    }
    if (params.output && to_shift_[node.outputs[0]]) shift(*params.output);
    node.op = std::make_shared<FusedAttention>(std::move(params));
  }

  /// An epilogue reads and writes either type at the same cost.
  void adapt(Node& node, Epilogue& epilogue, std::size_t operand) {
    for (EpilogueStep& step : epilogue.steps) {
      auto* combine = std::get_if<Combine>(&step);
      if (!combine) continue;
      if (combine->operand && take_twin(node.inputs.at(operand))) shift(*combine->operand);
      ++operand;
    }
    if (to_shift_[node.outputs[0]]) shift_result(epilogue);
  }

  /// Replaces `value` with its twin, and returns whether it has one.
  bool take_twin(ValueId& value) const {
    if (twins_[value] == kNoValue) return false;
    value = twins_[value];
    return true;
  }

  void shift_operand(Node& node, std::size_t operand, std::size_t zero_point, DType wanted,
                     const std::optional<Packing>& packing) {
    if (const DType type = graph_.type_of(node.inputs[operand]); type != wanted) {
      node.inputs[operand] = shifted(node.inputs[operand], node, packing);
      shift_or_zero(node, zero_point, type);
    }
    const Tensor* zeros = graph_.constant(node.input(zero_point));
    // Zero points that are all 0 are dropped, unless their count is wrong: shape inference must still report
    // that.
    const bool fits = zeros && (zeros->size() == 1 || zeros->size() == channels(node, zero_point));
    if (fits && all_zero(*zeros)) node.inputs[zero_point] = kNoValue;
  }

  /// The valid number of per-channel zero points, or 1 if there can be none or it depends on shapes.
  std::int64_t channels(const Node& node, std::size_t zero_point) const {
    const Tensor* weight = graph_.constant(node.inputs[kWeight]);
    if (zero_point != kWeightZeroPoint || !weight || weight->rank() < 2) return 1;
    const auto* op = node.as<Contraction>();
    const Shape& shape = op->weight_shape(weight->shape());
    return node.as<FusedMatMul>() ? shape.back() : shape.front();
  }

  /// Shifts an input that means zero when it is left out.
  void shift_or_zero(Node& node, std::size_t index, DType type) {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNoValue);
    node.inputs[index] = node.inputs[index] == kNoValue
                             ? graph_.add_constant("shifted_zero", shift_by_128(Tensor::zeros(type, {})))
                             : shifted(node.inputs[index], node, std::nullopt);
  }

  ValueId shifted(ValueId value, const Node& reader, const std::optional<Packing>& packing) {
    if (take_twin(value)) return value;
    const Tensor* constant = graph_.constant(value);
    // Sharing a conversion between regions could tie them into a cycle.
    const auto [entry, is_new] =
        converted_.try_emplace({value, constant ? kNoRegion : reader.region,
                                packing ? str(packing->layout.text(), packing->logical_shape) : ""});
    if (!is_new) return entry->second;
    if (!constant) {
      entry->second = add_twin(value);
      append_converter(value, entry->second, reader);
      return entry->second;
    }
    return entry->second = graph_.add_constant(graph_.values[value].name, shift_by_128(*constant, packing));
  }

  ValueId add_twin(ValueId value) {
    const DType type = shifted_type(graph_.type_of(value));
    return graph_.add_value(str(graph_.values[value].name, ':', type), type);
  }

  Span new_part(const Span& whole) {
    Span part = whole.part(parts_++);
    while (!names_.insert(part.name).second) part = whole.part(parts_++);
    return part;
  }

  void append_converter(ValueId from, ValueId to, const Node& neighbour) {
    graph_.nodes.push_back(
        {converter_from(graph_.type_of(from)), {from}, {to}, new_part(neighbour.span), neighbour.region, {}});
  }

  void append_with_twins(Node node) {
    const std::vector<ValueId> originals = node.outputs;
    for (ValueId& output : node.outputs) {
      twins_[output] = add_twin(output);
      output = twins_[output];
    }
    graph_.nodes.push_back(node);
    for (const ValueId original : originals) append_converter(twins_[original], original, node);
  }

  Graph& graph_;
  DType data_type_;
  std::vector<bool> to_shift_;
  /// For each original value, its twin in the other 8-bit type, or kNoValue.
  std::vector<ValueId> twins_;
  /// By value, region and packing.
  std::map<std::tuple<ValueId, int, std::string>, ValueId> converted_;
  /// The node names in use, which include the parts that earlier passes made.
  std::unordered_set<std::string> names_;
  /// The number to try for the present node's next part.
  int parts_ = 0;
};

void legalize_each(Graph& graph, DType data_type) {
  Legalizer(graph, data_type).run();
  change_bodies(graph, [&](Graph& body) { legalize_each(body, data_type); });
}

}  // namespace

void legalize(Graph& graph, const KernelSelector& selector) {
  legalize_each(graph, selector.data_type());
  share_equal_constants(graph);
}

}  // namespace blocq
