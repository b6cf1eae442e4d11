#include "views/comparison.h"

#include <algorithm>
#include <iomanip>

#include "blocq/text.h"
#include "support/elements.h"
#include "support/format.h"

namespace blocq::cli {
namespace {

using Layers = std::vector<LayerComparison>;

std::string size_of_difference(const LayerComparison& layer) {
  if (holds_floats(layer.output_type))
    return concat(std::setprecision(2), layer.largest_difference, " of the largest value");
  return fixed(layer.largest_difference, 0) + (layer.largest_difference == 1 ? " step" : " steps");
}

std::string describe(const LayerComparison& layer) {
  return concat(quote(layer.name), ", where ", layer.differing, " of ", layer.elements,
                " elements differ, by at most ", size_of_difference(layer));
}

std::string verdict(const Layers& layers) {
  if (layers.empty()) return "Nothing is offloaded, so there is nothing to compare.\n";
  const auto first = std::ranges::find_if(layers, [](const auto& layer) { return layer.differing > 0; });
  const std::string compared =
      concat("Compared ", count_of(layers.size(), "offloaded layer"), " with the fallback: ");
  if (first == layers.end()) return compared + "no difference.\n";
  const auto wrong = std::ranges::find(layers, false, &LayerComparison::within_contract);
  return concat(
      compared,
      wrong == layers.end() ? "all are within the numerical contract" : "MISMATCH in " + describe(*wrong),
      ".\nThe first difference is in ", describe(*first), ".\n");
}

std::string saturation_warning(const Layers& layers) {
  const std::size_t count =
      std::ranges::count_if(layers, [](const auto& layer) { return layer.saturating_pairs > 0; });
  if (count == 0) return "";
  return count_of(count, "layer") +
         " would saturate in other engines on a CPU without VNNI. Blocq's sums stay exact.\n";
}

std::string layer_table(const Layers& layers) {
  if (layers.empty()) return "";
  std::vector<Row> rows = {{"Layer", "Kernel", "Differing", "By at most", "Notes"}};
  for (const LayerComparison& layer : layers) {
    const std::string saturation =
        "saturates elsewhere (" + count_of(layer.saturating_pairs, "weight pair") + ')';
    rows.push_back(
        {printable(layer.name), printable(layer.kernel), std::to_string(layer.differing),
         layer.differing > 0 ? size_of_difference(layer) : "",
         concat(layer.within_contract ? "" : "MISMATCH ", layer.saturating_pairs > 0 ? saturation : "")});
  }
  return '\n' + table(rows, "llrll");
}

std::string error_table(const std::vector<QuantizationError>& errors) {
  if (errors.empty()) return "";
  const auto share = [](double error) { return fixed(100 * error, 2) + '%'; };
  std::vector<Row> rows = {{"Product", "Input", "Weight", "Layer"}};
  for (const QuantizationError& layer : errors) {
    rows.push_back(
        {share(layer.error), share(layer.input_error), share(layer.weight_error), printable(layer.name)});
  }
  return "\nError that quantization adds, largest first:\n" + table(rows, "rrrl");
}

}  // namespace

bool Comparison::within_contract() const {
  return std::ranges::all_of(layers, &LayerComparison::within_contract);
}

std::string comparison_text(const Comparison& comparison) {
  return concat(verdict(comparison.layers), saturation_warning(comparison.layers),
                comparison.made_up_inputs
                    ? "The inputs were made up; real ones (--input) say more about accuracy.\n"
                    : "",
                error_table(comparison.errors), layer_table(comparison.layers));
}

}  // namespace blocq::cli
