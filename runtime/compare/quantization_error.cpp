// Pairs each quantized layer with a layer of the float model, and measures what quantizing it costs.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ir/bodies.h"
#include "ops/fused/contraction.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "runtime/compare/twins.h"
#include "runtime/session/overrides.h"

namespace blocq {
namespace {

/// How many rows and columns are looked at to tell whether two weights are the same.
constexpr std::int64_t kSampledRows = 64;
constexpr std::int64_t kSampledColumns = 32;
/// With fewer rows, some scale for each column would make any two weights agree.
constexpr std::int64_t kFewestRowsToRescale = 16;
/// The share of sampled weights that must be within one quantization step. The rest may have been clipped.
constexpr double kLeastAgreement = 0.9;

/// One layer of the source model: a conv, a dense, or some rows of a merged dense.
struct Layer {
  std::string name;
  const Node* node;
  /// The layer's rows of the node's logical weight, and the index of the first.
  Tensor weight;
  std::int64_t first_row;
};

/// A merged dense lists the sources of all its layers, in the order of its outputs.
Strings layer_names(const Graph& graph, const Node& node, std::size_t count) {
  Strings names;
  for (const int index : node.span.sources) {
    const SourceNode& source = graph.sources[index];
    if (source.op_type.find("MatMul") != std::string::npos || source.op_type.ends_with("Gemm"))
      names.push_back(source.name);
  }
  return count > 1 && names.size() == count ? names : Strings(count, node.span.name);
}

std::vector<Layer> layers_of(const Graph& graph, const Node& node) {
  const auto* dense = node.as<FusedDense>();
  if ((!dense && !node.as<FusedConv>()) || !graph.constant(node.inputs[kWeight])) return {};
  const auto whole = std::make_shared<const Tensor>(
      node.as<Contraction>()->logical_weight(*graph.constant(node.inputs[kWeight])));
  if (whole->rank() < 2 || whole->size() == 0) return {};
  Shape shape = whole->shape();
  const std::int64_t rows = shape[0];
  const Ints widths =
      dense && !dense->params().output_widths.empty() ? dense->params().output_widths : Ints{rows};
  const Strings names = layer_names(graph, node, widths.size());
  std::vector<Layer> layers;
  for (std::int64_t first = 0; const std::int64_t width : widths) {
    if (width > rows - first) fail(describe(node), ": its outputs are wider than its weight");
    shape[0] = width;
    const std::byte* start = whole->data<std::byte>() + whole->byte_size() / rows * first;
    layers.push_back({names[layers.size()], &node, Tensor::view(whole->type(), shape, start, whole), first});
    first += width;
  }
  return layers;
}

double relative_error(const Tensor& approximate, const Tensor& exact) {
  double error = 0;
  double norm = 0;
  for (std::int64_t i = 0; i < exact.size(); ++i) {
    const double value = exact.data<float>()[i];
    const double difference = approximate.data<float>()[i] - value;
    error += difference * difference;
    norm += value * value;
  }
  return error == 0
             ? 0
             : std::sqrt(error / std::max(norm, static_cast<double>(std::numeric_limits<float>::min())));
}

/// At most `most` indices, spread evenly over `count`.
Ints spread(std::int64_t count, std::int64_t most) {
  Ints indices(std::min(count, most));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * count / std::ssize(indices);
  return indices;
}

/// `values` with each index of the last axis multiplied by its own factor.
Tensor scale_columns(const Tensor& values, const std::vector<float>& factors) {
  Tensor scaled = values.clone();
  for (std::int64_t i = 0; i < scaled.size(); ++i) scaled.data<float>()[i] *= factors[i % factors.size()];
  return scaled;
}

/// How well a quantized weight matches a float one.
struct Match {
  /// The sum of the sampled weights' squared errors, or infinity if one cannot have come from the other.
  double distance = std::numeric_limits<double>::infinity();
  /// Whether each input channel was scaled first, and the data by the inverse, as SmoothQuant does.
  bool rescaled = false;
};

class QuantizedLayer {
 public:
  QuantizedLayer(const Graph& graph, Layer layer) : graph_(&graph), layer_(std::move(layer)) {}

  Match match(const Tensor& reals) const {
    if (reals.shape() != layer_.weight.shape()) return {};
    const double plain = distance_to(reals, false);
    if (!layer_.node->as<FusedDense>() || reals.shape()[0] < kFewestRowsToRescale) return {plain, false};
    // Fitted scales always lower the error a little, so they must lower it a lot to be believed.
    const double rescaled = distance_to(reals, true);
    return 4 * rescaled < plain ? Match{rescaled, true} : Match{plain, false};
  }

  QuantizationError error_against(Layer exact, Tensor data) const {
    if (match(exact.weight).rescaled) {
      const Ints rows = spread(exact.weight.shape()[0], exact.weight.shape()[0]);
      std::vector<float> factors(exact.weight.shape()[1]);
      for (std::size_t column = 0; column < factors.size(); ++column) {
        // A column that was rounded to zeros does not tell its scale.
        const double factor = fitted_scale(exact.weight, rows, column);
        factors[column] = factor > 0 ? static_cast<float>(factor) : 1;
      }
      exact.weight = scale_columns(exact.weight, factors);
      for (float& factor : factors) factor = 1 / factor;
      data = scale_columns(data, factors);
    }
    const auto* conv = exact.node->as<FusedConv>();
    const OpPtr product = conv ? conv->with({}) : std::make_shared<FusedDense>(DenseParams{});
    const Tensor rounded_data = round_trip(data);
    const Tensor rounded_weight = real_weight();
    const Tensor result = product->evaluate(std::vector{rounded_data, rounded_weight})[0];
    return {layer_.name, relative_error(result, product->evaluate(std::vector{data, exact.weight})[0]),
            relative_error(rounded_data, data), relative_error(rounded_weight, exact.weight)};
  }

 private:
  const Tensor* constant(ContractionInput input) const { return graph_->constant(layer_.node->input(input)); }

  std::pair<double, double> row_parameters(std::int64_t row) const {
    const auto at_row = [&](const Tensor* values, double otherwise) {
      return values ? number_at(*values, values->size() == 1 ? 0 : layer_.first_row + row) : otherwise;
    };
    return {at_row(constant(kWeightScale), 1), at_row(constant(kWeightZeroPoint), 0)};
  }

  double dequantized(std::int64_t row, std::int64_t column) const {
    const auto [scale, zero_point] = row_parameters(row);
    return (number_at(layer_.weight, row * row_size() + column) - zero_point) * scale;
  }

  std::int64_t row_size() const { return layer_.weight.size() / layer_.weight.shape()[0]; }

  /// The factor that brings a column of `reals` closest to the dequantized one.
  double fitted_scale(const Tensor& reals, const Ints& rows, std::int64_t column) const {
    double products = 0;
    double squares = 0;
    for (const std::int64_t row : rows) {
      const double real = reals.data<float>()[row * row_size() + column];
      products += real * dequantized(row, column);
      squares += real * real;
    }
    return squares > 0 ? std::max(products / squares, 0.0) : 0;
  }

  double distance_to(const Tensor& reals, bool rescale) const {
    const Ints rows = spread(reals.shape()[0], kSampledRows);
    const Ints columns = spread(row_size(), kSampledColumns);
    double distance = 0;
    double norm = 0;
    double agreeing = 0;
    for (const std::int64_t column : columns) {
      const double factor = rescale ? fitted_scale(reals, rows, column) : 1;
      for (const std::int64_t row : rows) {
        const double real = factor * reals.data<float>()[row * row_size() + column];
        const double gap = std::abs(dequantized(row, column) - real);
        distance += gap * gap;
        norm += real * real;
        agreeing += gap <= std::abs(row_parameters(row).first) ? 1 : 0;
      }
    }
    // Under a coarse scale most weights are within a step of any others. But rounding never errs by more than
    // the weight itself.
    const bool alike = agreeing >= kLeastAgreement * static_cast<double>(rows.size() * columns.size()) &&
                       (rescale ? distance < norm : distance <= norm);
    return alike ? distance : std::numeric_limits<double>::infinity();
  }

  Tensor real_weight() const {
    Tensor reals(DType::Float32, layer_.weight.shape());
    for (std::int64_t i = 0; i < reals.size(); ++i)
      reals.data<float>()[i] = static_cast<float>(dequantized(i / row_size(), i % row_size()));
    return reals;
  }

  Tensor round_trip(const Tensor& data) const {
    std::vector<Tensor> quantized;
    if (const Tensor* scale = constant(kDataScale)) {
      const Tensor* zero_point = constant(kDataZeroPoint);
      const DType type = graph_->type_of(layer_.node->inputs[kData]);
      const Shape shape = scale->size() == 1 ? Shape{} : scale->shape();
      Tensor zero_points = Tensor::zeros(type, shape);
      if (zero_point)
        broadcast_into(zero_point->size() == 1 ? zero_point->reshaped({}) : *zero_point, zero_points);
      quantized = {data, scale->reshaped(shape), zero_points};
      quantized[0] = make_op("QuantizeLinear")->evaluate(quantized)[0];
    } else {
      quantized = make_op("DynamicQuantizeLinear", {}, 3)->evaluate(std::vector{data});
    }
    return make_op("DequantizeLinear")->evaluate(quantized)[0];
  }

  const Graph* graph_;
  Layer layer_;
};

std::vector<QuantizedLayer> quantized_layers(const Graph& model) {
  std::vector<QuantizedLayer> found;
  for_each_graph(model, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!is_8bit(graph.type_of(node.input(kData)))) continue;
      for (Layer& layer : layers_of(graph, node)) found.emplace_back(graph, std::move(layer));
    }
  });
  return found;
}

}  // namespace

std::vector<QuantizationError> rank_quantization_errors(const Session& session, const Session& float_model,
                                                        const Feeds& feeds) {
  const Graph quantized_graph = model_for(session.model(), feeds)->portable_with_weights();
  const std::shared_ptr<const Model> original = model_for(float_model.model(), feeds);
  const Graph float_graph = original->portable_with_weights();
  std::vector<QuantizedLayer> unpaired = quantized_layers(quantized_graph);
  if (unpaired.empty()) fail("the model has no quantized conv or dense with constant weights to rank");
  std::vector<QuantizationError> errors;
  run_twins(*original, float_graph, feeds,
            [&](const Graph& graph, const Node& node, Inputs inputs, const std::vector<Tensor>& /*results*/) {
              if (inputs[kData].type() != DType::Float32) return;
              for (const Layer& exact : layers_of(graph, node)) {
                const auto distance = [&](const QuantizedLayer& layer) {
                  return layer.match(exact.weight).distance;
                };
                const auto nearest = std::ranges::min_element(unpaired, {}, distance);
                if (nearest == unpaired.end() || std::isinf(distance(*nearest))) continue;
                errors.push_back(nearest->error_against(exact, inputs[kData]));
                unpaired.erase(nearest);
              }
            });
  if (errors.empty())
    fail("no layer of the float model has the weights of a quantized layer: they are not the same network");
  // An error that is NaN comes first, since the layer is then broken.
  std::ranges::stable_sort(errors, std::greater{}, [](const QuantizationError& layer) {
    return std::isnan(layer.error) ? std::numeric_limits<double>::infinity() : layer.error;
  });
  return errors;
}

}  // namespace blocq
