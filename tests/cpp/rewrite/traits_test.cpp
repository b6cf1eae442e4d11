// What operators state of themselves, checked against what their kernels do.
#include "ir/traits.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/dtype.h"
#include "import/import.h"
#include "ir/registry.h"
#include "ops/interpreter.h"
#include "ops/support/copy.h"
#include "ops/tensor/any_rank_transpose.h"

namespace blocq {
namespace {

// x is float [2, 4, 6, 8], with no two elements alike.
constexpr std::string_view kOperands = R"(
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64 index = {1},
     int64[2] twice = {1, -3}, int64[2] pair = {1, 3}, int64[2] ends = {2, 7}, int64[3] cube = {6, 8, 8},
     int64[4] repeats = {1, 2, 1, 3}, int64[4] sizes = {2, 3, 9, 4}, int64[5] wider = {3, 1, 1, 1, 1},
     int64[8] pads = {0, 1, 2, 0, 1, 0, 0, 3}, int64[2] lengths = {4, 2}, int64[1, 1] row = {1},
     float[4] scales = {1, 2, 0.5, 1.5}, float[2] factors = {2, 0.5}, float s = {0.25}, float low = {0.5},
     float[4] growth = {1, 1, 2, 3}, float[2, 4] angles = {0, 1, 0, 1, 0.5, 0, 1, 0},
     float[8] roi = {0, 0, 0.25, 0, 1, 1, 1.5, 0.75}, uint8 z = {3}> {
    q = QuantizeLinear(x, s, z)  b = Less(x, low)  dims = Shape(x)
    thin = Slice(x, zero, one, one)  transposed = Transpose<perm = [0, 1, 3, 2]>(x)
    qt = QuantizeLinear(transposed, s, z)  flat = Flatten(x)  places = Cast<to = 7>(b)
    head = Slice(x, zero, one, zero)
)";

const Strings kExamples = {
    "y = AveragePool<kernel_shape = [2, 2]>(x)",
    "y = BatchNormalization(x, scales, scales, scales, scales)",
    "y = BitCast<to = 6>(x)",
    "y = BitShift<direction = \"LEFT\">(q, z)",
    "y = CastLike(low, q)",
    "y = Clip(x, s, low)",
    "y = Concat<axis = 1>(x, thin)",
    "y = Concat<axis = 0>(dims, pair)",
    "y = ConstantOfShape(cube)",
    "y = Conv(x, x)",
    "y = ConvInteger(q, q)",
    "y = ConvTranspose(thin, head)",
    "y = CumProd(x, index)",
    "y = CumSum(x, index)",
    "y = DepthToSpace<blocksize = 2>(x)",
    "y = DequantizeLinear(q, s, z)",
    "y = Dropout(x)",
    "y, mask = Dropout(x)",
    "y, scale, point = DynamicQuantizeLinear(x)",
    "y = Expand(thin, wider)",
    "y = Expand(x, one)",
    "y = Gather<axis = 1>(x, row)",
    "y = Gather(dims, index)",
    "y = Gather(dims, pair)",
    "y = GatherElements(x, places)",
    "y = Gemm<transB = 1>(flat, flat)",
    "y = GlobalAveragePool(x)",
    "y = GlobalLpPool(x)",
    "y = GlobalMaxPool(x)",
    "y = GroupNormalization<num_groups = 2>(x, scales, scales)",
    "y = InstanceNormalization(x, scales, scales)",
    "y = LRN<size = 3>(x)",
    "y, mean = LayerNormalization(x, s)",
    "y, root = SimplifiedLayerNormalization(x, s)",
    "y = RMSNormalization(x, s)",
    "y = LpPool<kernel_shape = [2, 2]>(x)",
    "y = MatMul(x, transposed)",
    "y = MatMul(x, roi)",
    "y = MatMulInteger(q, qt)",
    "y, where = MaxPool<kernel_shape = [2, 2]>(x)",
    "y = Mod(q, z)",
    "y = Pad(x, pads, low)",
    "y = Pad(x, repeats, low, pair)",
    "y = Pad<mode = \"edge\">(x, pads)",
    "y = QLinearConv(q, s, z, q, s, z, s, z)",
    "y = QLinearMatMul(q, s, z, qt, s, z, s, z)",
    "y = Range(s, low, s)",
    "y = ReduceMax(x, pair)",
    "y = ReduceMean<keepdims = 0>(x, pair)",
    "y = ReduceSum<keepdims = 0>(x, twice)",
    "y = ReduceMin<keepdims = 0, noop_with_empty_axes = 1>(x)",
    "y = Reshape(x, cube)",
    "y = Resize(x, , scales)",
    "y = Resize<axes = [-1, 1]>(x, , factors)",
    "y = Resize<mode = \"linear\">(x, , , sizes)",
    "y = Resize<coordinate_transformation_mode = \"tf_crop_and_resize\">(x, roi, , sizes)",
    "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, lengths)",
    "y = RotaryEmbedding(x, angles, angles, row)",
    "y = Scatter(x, places, x)",
    "y = ScatterElements(x, places, x)",
    "y = ScatterND(x, row, head)",
    "y = Shape<start = 1, end = -1>(x)",
    "y = Size(x)",
    "y = Slice(x, pair, ends)",
    "y = Slice(x, pair, ends, pair, pair)",
    "y = Slice(dims, last, zero, zero, last)",
    "y = SpaceToDepth<blocksize = 2>(x)",
    "y, rest = Split<axis = -3>(x, pair)",
    "y = Squeeze(thin)",
    "y = Squeeze(thin, twice)",
    "y = TensorScatter<axis = 1>(x, thin)",
    "y = Tile(x, repeats)",
    "y = Transpose(x)",
    "y = Unsqueeze(x, pair)",
    "y = Upsample(x, growth)",
    "y = Where(b, x, thin)",
};

/// Operators that need nothing but operands of the right type.
const std::vector<std::pair<std::string, Strings>> kPlainExamples = {
    {"x",
     {"Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf"}},
    {"x", {"Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Hardmax", "Identity", "IsInf", "IsNaN"}},
    {"x",
     {"LeakyRelu", "Log", "LogSoftmax", "LpNormalization", "Mish", "Neg", "Reciprocal", "Relu", "Round"}},
    {"x", {"Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt"}},
    {"x", {"Swish", "Tan", "Tanh", "ThresholdedRelu", "Trilu"}},
    {"x, thin", {"Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mul", "PRelu"}},
    {"roi, thin", {"Max", "Mean", "Min", "Pow", "Sub", "Sum"}},
    {"b", {"Not"}},
    {"b, b", {"And", "Or", "Xor"}},
    {"q", {"BitwiseNot"}},
    {"q, z", {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}},
};

/// One run of an operator's kernel.
struct Call {
  std::string text;
  OpPtr op;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

std::vector<Call> run_examples() {
  Tensor x(DType::Float32, {2, 4, 6, 8});
  for (std::int64_t i = 0; i < x.size(); ++i)
    x.data<float>()[i] = static_cast<float>(1 + i * 37 % x.size()) / 400;
  Strings examples = kExamples;
  for (const auto& [operands, types] : kPlainExamples) {
    for (const std::string& type : types) examples.push_back(str("y = ", type, '(', operands, ')'));
  }
  std::vector<Call> calls;
  std::set<std::string> shared;
  for (const std::string& example : examples) {
    const Graph graph = import_onnx_text(
        str(R"(<ir_version: 10, opset_import: ["": 21]> g (float[] x) => (y))", kOperands, example, '}'));
    interpret(
        graph, std::vector{x},
        [&](const Graph& /*owner*/, const Node& node, Inputs inputs, const std::vector<Tensor>& outputs) {
          const std::string& name = graph.values[node.outputs[0]].name;
          if (name == "y" || shared.insert(name).second)
            calls.push_back({name == "y" ? example : name, node.op, {inputs.begin(), inputs.end()}, outputs});
        });
  }
  for (const OpPtr& transpose : {OpPtr(std::make_shared<MatrixTranspose>(true, true)),
                                 OpPtr(std::make_shared<ChannelTranspose>(true))})
    calls.push_back({transpose->spec().type, transpose, {x}, transpose->evaluate(std::vector{x})});
  return calls;
}

const std::vector<Call>& calls() {
  static const std::vector<Call> all = run_examples();
  return all;
}

std::vector<double> numbers_of(const Tensor& tensor) {
  std::vector<double> numbers(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) numbers[i] = number_at(tensor, i);
  return numbers;
}

/// Vector and scalar code, or sums in another order, may round differently.
void expect_close(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(actual.shape(), expected.shape());
  EXPECT_THAT(numbers_of(actual),
              testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), numbers_of(expected)));
}

enum class Knowledge : std::uint8_t { Nothing, LeastRank, Rank, Everything };

/// Tells more or less of the truth about input 0 and about the others.
class TrueFacts final : public InputFacts {
 public:
  TrueFacts(Inputs inputs, Knowledge first, Knowledge others)
      : inputs_(inputs), first_(first), others_(others) {}

  std::size_t size() const override { return inputs_.size(); }
  bool has(std::size_t index) const override { return inputs_.has(index); }
  ShapeFacts operator[](std::size_t index) const override {
    const Knowledge known = knowledge(index);
    const std::int64_t rank = inputs_[index].rank();
    if (known == Knowledge::Nothing) return {};
    if (known == Knowledge::LeastRank) return {std::max<std::int64_t>(rank - 1, 0)};
    return {rank, true, known == Knowledge::Everything ? inputs_[index].size() : -1};
  }
  const Tensor* constant(std::size_t index) const override {
    return knowledge(index) == Knowledge::Everything ? &inputs_[index] : nullptr;
  }

 private:
  Knowledge knowledge(std::size_t index) const {
    if (!has(index)) return Knowledge::Nothing;
    return index == 0 ? first_ : others_;
  }

  Inputs inputs_;
  Knowledge first_;
  Knowledge others_;
};

TEST(Traits, EveryOperatorThatStatesOneHasAnExample) {
  for (const OpDefinition* definition : all_ops()) {
    if (!definition->domain.empty()) continue;
    if (std::ranges::any_of(calls(), [&](const Call& call) { return call.op->is(definition->type); }))
      continue;
    Traits traits;
    try {
      traits = make_op(definition->type)->traits();
    } catch (const Error&) {
      continue;  // It cannot be made without attributes.
    }
    EXPECT_TRUE(traits.elementwise == Elementwise::No && traits.movement == Movement::No &&
                !traits.keeps_rank && !traits.ignores_order)
        << definition->type;
  }
}

TEST(Traits, RankRulesClaimOnlyWhatIsTrue) {
  constexpr std::array kLevels = {Knowledge::Nothing, Knowledge::LeastRank, Knowledge::Rank,
                                  Knowledge::Everything};
  for (const Call& call : calls()) {
    SCOPED_TRACE(call.text);
    for (const Knowledge first : kLevels) {
      for (const Knowledge others : kLevels) {
        for (std::size_t i = 0; i < call.outputs.size(); ++i) {
          const ShapeFacts facts = call.op->result_facts(TrueFacts(call.inputs, first, others), i);
          EXPECT_LE(facts.min_rank, call.outputs[i].rank());
          EXPECT_TRUE(!facts.exact || facts.min_rank == call.outputs[i].rank());
          EXPECT_THAT(facts.size, testing::AnyOf(-1, call.outputs[i].size()));
        }
      }
    }
  }
}

TEST(Traits, RankRulesFindTheRankIfTheInputsAreKnown) {
  Strings unknown;
  for (const Call& call : calls()) {
    const TrueFacts inputs(call.inputs, Knowledge::Everything, Knowledge::Everything);
    if (!call.op->result_facts(inputs, 0).exact) unknown.push_back(call.text);
  }
  EXPECT_THAT(unknown,
              testing::UnorderedElementsAre("y = MatMul(x, roi)", "y = Squeeze(thin)",
                                            "y = ReduceMin<keepdims = 0, noop_with_empty_axes = 1>(x)"));
}

/// One element of `tensor` after it is broadcast to `shape`.
Tensor element_of(const Tensor& tensor, const Shape& shape, std::int64_t index) {
  Tensor whole(tensor.type(), shape);
  broadcast_into(tensor, whole);
  return Tensor::view(tensor.type(), {}, whole.data<std::byte>() + index * element_size(tensor.type()))
      .clone();
}

TEST(Traits, AnElementwiseOperatorComputesAnElementAlone) {
  for (const Call& call : calls()) {
    const Elementwise kind = call.op->traits().elementwise;
    if (kind == Elementwise::No) continue;
    SCOPED_TRACE(call.text);
    const Tensor& result = call.outputs[0];
    for (std::int64_t index = 0; index < result.size(); index += 53) {
      std::vector<Tensor> inputs = call.inputs;
      for (std::size_t i = 0; i < (kind == Elementwise::AllInputs ? inputs.size() : 1); ++i)
        inputs[i] = element_of(inputs[i], result.shape(), index);
      expect_close(call.op->evaluate(inputs)[0], element_of(result, result.shape(), index));
    }
  }
}

TEST(Traits, AnOperatorThatMovesDataMakesNoNewValue) {
  for (const Call& call : calls()) {
    const Traits traits = call.op->traits();
    if (traits.movement == Movement::No) continue;
    std::set<double> given;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const bool fills = traits.movement == Movement::Fills && i == traits.fill_input;
      if (i > 0 && !fills && traits.movement != Movement::Joins) continue;
      for (const double number : numbers_of(call.inputs[i])) given.insert(number);
    }
    for (const Tensor& output : call.outputs) {
      const auto is_given = [&](double number) { return given.contains(number); };
      EXPECT_TRUE(std::ranges::all_of(numbers_of(output), is_given)) << call.text;
    }
  }
}

TEST(Traits, ARestatedOperatorGivesThePermutedResult) {
  std::set<std::string> restated;
  for (const Call& call : calls()) {
    if (call.inputs[0].rank() != 4) continue;
    for (const Ints& order : {Ints{0, 2, 3, 1}, Ints{3, 0, 1, 2}}) {
      const auto restatement = call.op->for_permuted_axes(order, call.inputs);
      if (!restatement) continue;
      SCOPED_TRACE(call.text);
      restated.insert(call.op->spec().type);
      std::vector<Tensor> inputs = call.inputs;
      inputs[0] = transposed(inputs[0], order);
      for (const auto& [index, constant] : restatement->inputs) {
        inputs.resize(std::max(inputs.size(), index + 1));
        inputs[index] = constant;
      }
      const std::vector<Tensor> outputs = make_op(restatement->spec)->evaluate(inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& plain = call.outputs[i];
        expect_close(outputs[i], plain.rank() == 0 ? plain : transposed(plain, order));
      }
    }
  }
  EXPECT_THAT(restated,
              testing::IsSupersetOf({"DynamicQuantizeLinear", "Pad", "Relu", "Resize", "Slice", "Split"}));
}

TEST(Traits, ParametersThatAreNotKnownCannotBeRestated) {
  const Tensor data = placeholder(DType::Float32, {2, 4, 6, 8});
  const Tensor list = placeholder(DType::Int64, {8});
  const Ints order = {0, 2, 3, 1};
  EXPECT_FALSE(make_op("Pad")->for_permuted_axes(order, std::vector{data, list}));
  const Tensor bound = placeholder(DType::Int64, {1});
  EXPECT_FALSE(make_op("Slice")->for_permuted_axes(order, std::vector{data, bound, bound, bound}));
  EXPECT_TRUE(make_op("Slice")->for_permuted_axes(order, std::vector{data, bound, bound}));
}

}  // namespace
}  // namespace blocq
