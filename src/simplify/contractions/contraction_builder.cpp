#include "simplify/contractions/contraction_builder.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "ops/support/copy.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

using Kind = ContractionForm::Kind;
using Sum = ContractionForm::Sum;

bool is_uniform(const Tensor& tensor) {
  const std::size_t step = element_size(tensor.type());
  return std::memcmp(tensor.data(), tensor.data<char>() + step, tensor.byte_size() - step) == 0;
}

/// Element i of the result is element (i / repeat) % size of `tensor`.
Tensor tiled(const Tensor& tensor, std::int64_t count, std::int64_t repeat) {
  Tensor result(tensor.type(), {count});
  const std::size_t step = element_size(tensor.type());
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(result.data<char>() + i * step, tensor.data<char>() + i / repeat % tensor.size() * step,
                step);
  return result;
}

/// Views 4-bit integers as 8-bit ones. Tensors already store them one per byte.
Tensor widened(const Tensor& tensor) {
  if (tensor.type() != DType::Int4 && tensor.type() != DType::UInt4) return tensor;
  const DType type = tensor.type() == DType::Int4 ? DType::Int8 : DType::UInt8;
  return Tensor::view(type, tensor.shape(), tensor.data(), std::make_shared<Tensor>(tensor));
}

/// Builds the fused op. A check_ or take_ method declines by setting a reason and returning false.
class Builder {
 public:
  Builder(const GraphView& graph, const Node& node, const ContractionForm& form)
      : graph_(graph),
        node_(node),
        form_(form),
        patch_(graph),
        stored_(graph.constant(stored_constant(graph, form.weight.value))),
        groups_(is_conv() ? integer_attribute(node, "group", 1) : 1) {}

  Outcome build() {
    if (!check_shapes() || !take_data() || !take_weight() ||
        !take_weight_parameter(kWeightScale, form_.weight.scale, "scale") ||
        !take_weight_parameter(kWeightZeroPoint, form_.weight.zero_point, "zero point") || !check_range() ||
        !take_alpha() || !take_bias()) {
      return declined(reason_);
    }
    patch_.replace(node_.outputs[0], finish(patch_.add(node_, make_operator(), inputs_)));
    return std::move(patch_);
  }

 private:
  template <class... Parts>
  bool refuse(const Parts&... because) {
    reason_ = str(because...);
    return false;
  }

  bool is_conv() const { return form_.kind == Kind::Conv || form_.kind == Kind::ConvTranspose; }
  bool is_quantized() const { return is_8bit(graph_.type_of(form_.data.value)); }
  bool is_dense() const {
    const auto is_fixed = [&](ValueId value) { return value == kNoValue || graph_.constant(value); };
    return !is_conv() && stored_ && stored_->rank() == 2 && is_fixed(form_.weight.scale) &&
           is_fixed(form_.weight.zero_point);
  }
  bool gemm_flag(std::string_view name) const {
    return form_.kind == Kind::Gemm && integer_attribute(node_, name, 0) != 0;
  }
  float gemm_factor(std::string_view name) const {
    return form_.kind == Kind::Gemm ? float_attribute(node_, name, 1) : 1;
  }
  ValueId swap_axes(ValueId matrix) {
    return patch_.add(node_, make_op("Transpose", {{"perm", Ints{1, 0}}}), {matrix});
  }
  ValueId add_floats(std::string_view role, const Floats& elements) {
    return patch_.constant(str(node_.span.name, '.', role), make_vector(elements));
  }

  bool check_shapes() {
    if (stored_ && stored_->size() == 0) return refuse("its weight is empty");
    if (form_.kind == Kind::Gemm) {
      for (const ValueId matrix : {form_.data.value, form_.weight.value}) {
        const ShapeFacts facts = graph_.facts(matrix);
        if (facts.exact && facts.min_rank != 2) return refuse("an operand is not a matrix");
      }
    }
    if (is_dense()) channels_ = stored_->shape()[gemm_flag("transB") ? 0 : 1];
    if (!is_conv()) return true;
    if (!stored_) return refuse("its weight is not a constant");
    const Shape& shape = stored_->shape();
    if (shape.size() < 3 || shape.size() > 5) return refuse("it does not have 1 to 3 spatial axes");
    if (groups_ < 1 || shape[0] % groups_ != 0) return refuse("its groups do not divide its weight");
    channels_ = form_.kind == Kind::Conv ? shape[0] : shape[1] * groups_;
    return true;
  }

  /// Whether the data has a constant scale for each channel, and no sum runs over two channels.
  bool has_scale_per_group() const {
    if (form_.kind != Kind::Conv || form_.sum != Sum::Float || stored_->shape()[1] != 1) return false;
    const auto is_per_group = [&](ValueId value) {
      return graph_.constant(value) && graph_.constant(value)->shape() == Shape{groups_};
    };
    return (form_.data.axis == 1 || form_.data.axis == 1 - stored_->rank()) &&
           is_per_group(form_.data.scale) &&
           (form_.data.zero_point == kNoValue || is_per_group(form_.data.zero_point));
  }

  bool take_data() {
    for (const ValueId parameter : {form_.data.scale, form_.data.zero_point}) {
      if (parameter != kNoValue && graph_.facts(parameter).size != 1 && !has_scale_per_group())
        return refuse("its data may have more than one scale or zero point");
    }
    for (const ValueId scale : {form_.data.scale, form_.weight.scale, form_.output.scale}) {
      if (scale != kNoValue && graph_.type_of(scale) != DType::Float32)
        return refuse("a scale is ", graph_.type_of(scale), ", not float32");
    }
    if (form_.output.scale != kNoValue &&
        (graph_.facts(form_.output.scale).size != 1 || graph_.facts(form_.output.zero_point).size != 1)) {
      return refuse("its output may have more than one scale or zero point");
    }
    inputs_[kData] =
        form_.kind == Kind::Gemm ? rows_of_gemm(graph_, patch_, node_, form_.data.value) : form_.data.value;
    inputs_[kDataScale] = form_.data.scale;
    inputs_[kDataZeroPoint] = form_.data.zero_point;
    const Tensor* zero_points = graph_.constant(form_.data.zero_point);
    if (zero_points && zero_points->size() > 1 && is_uniform(*zero_points)) {
      inputs_[kDataZeroPoint] =
          patch_.constant(graph_.name_of(form_.data.zero_point), tiled(*zero_points, 1, 1).reshaped({}));
    }
    return true;
  }

  /// From [I, O / groups, taps] to [O, I / groups, taps].
  Tensor by_output_channel(const Tensor& weight) const {
    Shape shape = weight.shape();
    const std::int64_t taps = weight.size() / shape[0] / shape[1];
    const Tensor grouped = weight.reshaped({groups_, shape[0] / groups_, shape[1], taps});
    shape[1] = shape[0] / groups_;
    shape[0] = channels_;
    return transposed(grouped, Ints{0, 2, 1, 3}).reshaped(shape);
  }

  bool take_weight() {
    const ValueId value = form_.weight.value;
    if (!stored_) {
      if (is_quantized() && !is_8bit(graph_.type_of(value))) return refuse("its second operand is not 8-bit");
      inputs_[kWeight] = gemm_flag("transB") ? swap_axes(value) : value;
      return true;
    }
    const bool regroups = form_.kind == Kind::ConvTranspose;
    // A dense weight is [N, C], and MatMul's second operand [C, N].
    const bool swaps = is_dense() != gemm_flag("transB");
    const std::string how = regroups ? str("groups ", groups_) : swaps ? "swapped" : "plain";
    Tensor weight;
    if (graph_.derived(value, how) == kNoValue) {
      weight = is_quantized() ? widened(*stored_) : float_constant(graph_, value);
      if (!weight.defined()) return refuse("its weight cannot be dequantized");
    }
    const bool is_ready = !regroups && !swaps && graph_.constant(value) && weight.type() == stored_->type();
    inputs_[kWeight] = is_ready ? value : patch_.derive(value, how, [&] {
      return regroups ? by_output_channel(weight) : swaps ? transposed(weight, Ints{1, 0}) : weight;
    });
    return true;
  }

  /// One element per output channel, or undefined if the parameters do not lie along them.
  Tensor per_channel(const Tensor& parameter, std::int64_t axis) const {
    const ShapeFacts weight = graph_.facts(form_.weight.value);
    if (form_.kind == Kind::ConvTranspose) {
      if (axis == 1) return tiled(parameter, channels_, 1);
      const bool one_input_per_group = axis == 0 && parameter.size() == groups_;
      return one_input_per_group ? tiled(parameter, channels_, channels_ / groups_) : Tensor();
    }
    const bool leading = form_.kind == Kind::Conv || gemm_flag("transB");
    const bool along = leading ? axis == 0 : weight.min_rank >= 2 && weight.is_last_axis(axis);
    return along ? parameter.reshaped({parameter.size()}) : Tensor();
  }

  bool take_weight_parameter(ContractionInput input, ValueId value, std::string_view role) {
    if (value == kNoValue) return true;
    const Tensor* given = graph_.constant(value);
    if (!given) {
      if (is_conv() || graph_.facts(value).size != 1 || (stored_ && !is_8bit(stored_->type())))
        return refuse("its weight's ", role, " is not a constant");
      inputs_[input] = value;
      return true;
    }
    Tensor parameter = widened(*given);
    if (parameter.size() != 1) {
      const ShapeFacts weight = graph_.facts(form_.weight.value);
      const std::int64_t axis =
          form_.weight.axis + (form_.weight.axis < 0 && weight.exact ? weight.min_rank : 0);
      const bool fits =
          !stored_ || (axis >= 0 && axis < stored_->rank() && stored_->shape()[axis] == given->size());
      if (!fits || given->size() == 0 || !lies_along(given->shape(), 0))
        return refuse("its weight's ", role, " of shape ", given->shape(), " is not one per channel");
      parameter = stored_ && is_uniform(parameter) ? tiled(parameter, 1, 1) : per_channel(parameter, axis);
      if (!parameter.defined())
        return refuse("its weight's ", role, " varies along an axis other than the output channels");
    }
    if (input == kWeightZeroPoint && parameter.size() == 1 && integer_at(parameter) == 0) return true;
    if (parameter.size() == 1) parameter = parameter.reshaped({});
    inputs_[input] = patch_.constant(graph_.name_of(value), std::move(parameter));
    return true;
  }

  /// The largest magnitude of data less its zero point.
  std::int64_t data_reach() const {
    const Tensor* zero_point = graph_.constant(form_.data.zero_point);
    const IntegerRange range = range_of(graph_.type_of(form_.data.value));
    if (form_.data.zero_point != kNoValue && (!zero_point || zero_point->size() != 1))
      return range.highest - range.lowest;
    const std::int64_t zero = zero_point ? integer_at(*zero_point) : 0;
    return std::max(range.highest - zero, zero - range.lowest);
  }

  bool check_range() {
    constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
    // A FusedMatMul, for which channels_ is 0, guards against overflow itself.
    if (!is_quantized() || form_.sum != Sum::Float || channels_ == 0) return true;
    const Tensor& weight = *patch_.tensor_of(inputs_[kWeight]);
    const std::int64_t depth = weight.size() / channels_;
    if (depth <= kAlwaysSafeDepth) return true;
    const Tensor* zero_points = patch_.tensor_of(inputs_[kWeightZeroPoint]);
    std::int64_t largest = 0;
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      const std::int64_t zero = zero_points ? integer_at(*zero_points, channel % zero_points->size()) : 0;
      std::int64_t total = 0;
      for (std::int64_t i = channel * depth; i < (channel + 1) * depth; ++i) {
        const std::int64_t element =
            weight.type() == DType::Int8 ? weight.data<std::int8_t>()[i] : weight.data<std::uint8_t>()[i];
        total += std::abs(element - zero);
      }
      largest = std::max(largest, total);
    }
    return largest * data_reach() <= kLimit || refuse("its sum of ", depth, " products could overflow int32");
  }

  bool take_alpha() {
    const float alpha = gemm_factor("alpha");
    if (alpha == 1) return true;
    const Tensor* scale = patch_.tensor_of(inputs_[kWeightScale]);
    if (!scale) {
      late_alpha_ = alpha;
      return true;
    }
    Floats scales = spread(scale, scale->size(), 1);
    for (float& element : scales) element *= alpha;
    inputs_[kWeightScale] = add_floats("scale", scales);
    return true;
  }

  bool take_integer_bias() {
    const Tensor* bias = graph_.constant(form_.bias);
    const Tensor* data_scale = graph_.constant(form_.data.scale);
    if (!bias || !data_scale) return refuse("its bias or the bias's scale is not a constant");
    if (bias->shape() != Shape{channels_}) return refuse("its bias is not one per output channel");
    Floats elements = spread(patch_.tensor_of(inputs_[kWeightScale]), channels_, 1);
    for (std::int64_t i = 0; i < channels_; ++i)
      elements[i] = static_cast<float>(number_at(*bias, i)) * (elements[i] * *data_scale->data<float>());
    inputs_[kBias] = patch_.constant(graph_.name_of(form_.bias), make_vector(elements));
    return true;
  }

  bool take_bias() {
    const float beta = gemm_factor("beta");
    if (form_.bias == kNoValue || beta == 0) return true;
    if (graph_.type_of(form_.bias) == DType::Int32) return take_integer_bias();
    const Tensor bias = float_constant(graph_, form_.bias);
    if (is_conv()) {
      if (!bias.defined()) return refuse("its bias is not a constant");
      if (bias.shape() != Shape{channels_}) return refuse("its bias is not one per output channel");
    } else if (!is_dense() || late_alpha_ != 1 || !bias.defined() || bias.rank() > 2 ||
               !lies_along(bias.shape(), 0) || (bias.size() != 1 && bias.size() != channels_)) {
      if (graph_.facts(form_.bias).min_rank > 2) return refuse("its bias has more than two axes");
      late_bias_ = form_.bias;
      return true;
    }
    Floats elements = spread(&bias, channels_, 0);
    for (float& element : elements) element *= beta;
    inputs_[kBias] = patch_.constant(graph_.name_of(form_.bias), make_vector(elements));
    return true;
  }

  OpPtr make_operator() const {
    ContractionParams common;
    common.integer_result = form_.sum == Sum::Integer;
    if (is_dense()) return std::make_shared<FusedDense>(DenseParams{common, {}});
    if (!is_conv()) return std::make_shared<FusedMatMul>(common);
    OpReader reader(node_.op->spec());
    return std::make_shared<FusedConv>(
        ConvParams{common, Window::read(reader), groups_, form_.kind == Kind::ConvTranspose});
  }

  ValueId times(ValueId value, float factor) {
    if (factor == 1) return value;
    return patch_.add(node_, make_op("Mul"), {value, patch_.constant("factor", make_scalar(factor))});
  }

  /// Appends the scaling, bias and quantization that the fused op does not include.
  ValueId finish(ValueId result) {
    result = times(result, late_alpha_);
    if (late_bias_ != kNoValue)
      result = patch_.add(node_, make_op("Add"), {result, times(late_bias_, gemm_factor("beta"))});
    if (form_.output.scale == kNoValue) return result;
    return patch_.add(node_, make_op("QuantizeLinear"),
                      {result, form_.output.scale, form_.output.zero_point});
  }

  const GraphView& graph_;
  const Node& node_;
  const ContractionForm& form_;
  Patch patch_;
  /// The weight as the model stores it, if it is constant.
  const Tensor* stored_;
  std::int64_t groups_;
  /// 0 for a FusedMatMul.
  std::int64_t channels_ = 0;
  std::vector<ValueId> inputs_ = std::vector<ValueId>(kFirstEpilogueOperand, kNoValue);
  float late_alpha_ = 1;
  ValueId late_bias_ = kNoValue;
  std::string reason_;
};

}  // namespace

ValueId rows_of_gemm(const GraphView& graph, Patch& patch, const Node& gemm, ValueId data) {
  // Gemm takes a vector for one row, where a dense layer would yield a vector.
  if (const ShapeFacts facts = graph.facts(data); facts.min_rank < 2)
    data = patch.add(gemm, make_op("Flatten", {{"axis", -1}}), {data});
  if (integer_attribute(gemm, "transA", 0) == 0) return data;
  return patch.add(gemm, make_op("Transpose", {{"perm", Ints{1, 0}}}), {data});
}

Outcome build_contraction(const GraphView& graph, const Node& node, const ContractionForm& form) {
  return Builder(graph, node, form).build();
}

}  // namespace blocq
