#include "runtime/dnnl/conv/convolution.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/text.h"

namespace blocq::onednn {
namespace {

Shape weight_dims(const ConvProblem& problem) {
  Shape leading = {problem.group_outputs(), problem.group_inputs()};
  if (problem.groups > 1) leading.insert(leading.begin(), problem.groups);
  return problem.dims(std::move(leading), &WindowAxis::kernel);
}

/// Works around a bug in oneDNN's 8-bit 1x1 kernel for AVX-512 without VNNI. It takes an image of exactly
/// five pixels as one tile, of up to five vectors of outputs, and then loads weights into two registers that
/// its multiplication also uses.
bool runs_out_of_registers(const ConvProblem& problem, const dnnl::primitive_desc& description) {
  return problem.rows() == 5 * problem.batch && description &&
         std::string_view(description.impl_info_str()) == "jit_int8_1x1:avx512_core";
}

}  // namespace

Descriptor activation_descriptor(const Shape& dims, DType type) {
  using Tag = dnnl::memory::format_tag;
  constexpr std::array kTags = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  return {dims, data_type(type), kTags.at(dims.size() - 3)};
}

dnnl::primitive_desc Convolution::describe(const std::optional<Descriptor>& weight) const {
  Shape dilations;
  Shape pads_end;
  for (std::size_t i = 3 - problem.rank; i < 3; ++i) {
    dilations.push_back(problem.volume[i].dilation - 1);
    pads_end.push_back(std::max<std::int64_t>(problem.volume[i].overhang(), 0));
  }
  const Descriptor any(weight_dims(problem), data_type(problem.weight_type()), dnnl::memory::format_tag::any);
  dnnl::primitive_desc description = dnnl::convolution_forward::primitive_desc(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      activation_descriptor(problem.data_dims(), problem.data_type), weight.value_or(any),
      has_bias ? vector_of(DType::Float32, problem.outputs) : Descriptor(),
      activation_descriptor(problem.result_dims(), result_type), problem.dims({}, &WindowAxis::stride),
      dilations, problem.dims({}, &WindowAxis::pad_begin), pads_end, attributes, /*allow_empty=*/true);
  if (runs_out_of_registers(problem, description) && !description.next_impl()) return {};
  return description;
}

std::optional<Layout> layout_of(const Descriptor& weight, const ConvProblem& problem, const Contraction& op) {
  if (weight.get_format_kind() != dnnl::memory::format_kind::blocked) return std::nullopt;
  // A dense weight's one spatial axis has size 1, and is left out.
  const std::string axes = dynamic_cast<const FusedDense*>(&op)
                               ? std::string(kDenseAxes)
                               : str(problem.groups > 1 ? "G" : "", conv_axes(problem.rank));
  const Shape strides = weight.get_strides();
  const Shape block_sizes = weight.get_inner_blks();
  const Shape block_axes = weight.get_inner_idxs();
  Shape outer = weight.get_padded_dims();
  std::string blocks;
  for (std::size_t i = 0; i < block_sizes.size(); ++i) {
    if (block_axes[i] >= std::ssize(axes)) return std::nullopt;
    outer[block_axes[i]] /= block_sizes[i];
    blocks += str(block_sizes[i], static_cast<char>(std::tolower(axes[block_axes[i]])));
  }
  // Sorts the axes by stride. An axis of size 1 has the same stride as its outer neighbour, and goes after
  // it.
  std::vector<std::size_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return std::pair(strides[i], outer[i] > 1); });
  std::string text;
  for (const std::size_t axis : order) text += axes[axis];
  return Layout::parse(text + blocks, axes);
}

}  // namespace blocq::onednn
