// Times oneDNN's plain u8 x s8 primitives for the conv and dense layers of a model: each in the formats that
// it likes best, with no post-ops or zero points. Without VNNI they saturate, so this is a speed to beat and
// not a way to run the model. ONEDNN_MAX_CPU_ISA sets the instruction set.
//
//   saturating_baseline MODEL THREADS --json   prints each layer's best time and their sum
//   saturating_baseline MODEL THREADS          prints "ready", then a pass's milliseconds for each line read
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "base/parallel.h"
#include "blocq/session.h"
#include "runtime/dnnl/conv/convolution.h"
#include "runtime/dnnl/module.h"
#include "runtime/dnnl/threads.h"
#include "runtime/session/feeds.h"
#include "runtime/session/model.h"

namespace blocq {
namespace {

constexpr int kPasses = 30;

class Layer {
 public:
  explicit Layer(const onednn::ConvProblem& problem) {
    onednn::Convolution convolution{problem, DType::UInt8, true, {}};
    convolution.attributes.set_scales_mask(DNNL_ARG_WEIGHTS, problem.groups > 1 ? 0b11 : 0b1);
    const dnnl::primitive_desc description = convolution.describe();
    if (problem.transposed || onednn::is_reference(description)) fail("oneDNN has no plain kernel for it");
    primitive_ = dnnl::primitive(description);
    kernel_ = description.impl_info_str();
    for (const int argument : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}) {
      add_argument(argument, description.query_md(dnnl::query::exec_arg_md, argument));
    }
    add_argument(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, onednn::vector_of(DType::Float32, problem.outputs));
  }

  const std::string& kernel() const { return kernel_; }

  /// Runs twice and times the second, so that the caches are warm.
  double milliseconds(dnnl::stream& stream) const {
    primitive_.execute(stream, arguments_);
    const auto start = std::chrono::steady_clock::now();
    primitive_.execute(stream, arguments_);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  void add_argument(int argument, const onednn::Descriptor& descriptor) {
    const dnnl::memory memory(descriptor, onednn::engine());
    // An ordinary number as an integer and as a float. The time does not depend on it.
    std::memset(memory.get_data_handle(), 0x38, descriptor.get_size());
    arguments_.emplace(argument, memory);
  }

  dnnl::primitive primitive_;
  std::string kernel_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

/// Open dimensions are taken as `blocq explain` takes them.
std::vector<Layer> layers_of(const Model& model) {
  const Graph& graph = model.program->graph();
  const std::vector<Shape> input_shapes = planning_shapes(model.inputs, {}).shapes;
  const std::vector<NodeFacts> facts = model.program->plan(input_shapes);
  std::vector<Shape> shapes(graph.values.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) shapes[graph.inputs[i]] = input_shapes[i];

  std::vector<Layer> layers;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    shapes[node.outputs[0]] = facts[i].output_shape;
    if (!node.as<FusedConv>() && !node.as<FusedDense>()) continue;
    blaming(node, [&] {
      const Shape& data = shapes[node.inputs[kData]];
      const Tensor* weight = graph.constant(node.inputs[kWeight]);
      if (data.empty() || !weight) fail("its shapes are not known");
      layers.emplace_back(
          onednn::problem_of({node.op, {{DType::UInt8, data}, {DType::Int8, weight->shape()}}}));
    });
  }
  return layers;
}

void print_json(const std::vector<Layer>& layers, dnnl::stream& stream) {
  std::vector<double> best(layers.size(), 1e30);
  for (int pass = 0; pass < kPasses; ++pass) {
    for (std::size_t i = 0; i < layers.size(); ++i)
      best[i] = std::min(best[i], layers[i].milliseconds(stream));
  }
  double total = 0;
  std::printf("{\"layers\": [");
  for (std::size_t i = 0; i < layers.size(); ++i) {
    std::printf("%s\n  {\"kernel\": \"%s\", \"ms\": %.4f}", i == 0 ? "" : ",", layers[i].kernel().c_str(),
                best[i]);
    total += best[i];
  }
  std::printf("\n], \"ms\": %.4f}\n", total);
}

void serve(const std::vector<Layer>& layers, dnnl::stream& stream) {
  std::puts("ready");
  std::fflush(stdout);
  for (int next = std::getchar(); next != EOF; next = std::getchar()) {
    if (next != '\n') continue;
    double total = 0;
    for (const Layer& layer : layers) total += layer.milliseconds(stream);
    std::printf("%.4f\n", total);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace blocq

int main(int argc, char** argv) try {
  using namespace blocq;
  const bool json = argc == 4 && std::string_view(argv[3]) == "--json";
  if (argc != 3 && !json) {
    std::fputs("usage: saturating_baseline MODEL THREADS [--json]\n", stderr);
    return 2;
  }
  // Asking makes oneDNN settle on the environment's cap, which the session must then agree with.
  const Options options{
      .threads = std::stoi(argv[2]), .isa = onednn::effective_isa(), .int8_kernels = Int8Kernels::Dnnl};
  const ThreadScope scope(resolve_threads(options));
  const onednn::Concurrency concurrency(thread_count());
  const std::vector<Layer> layers = layers_of(Session(argv[1], options).model());
  dnnl::stream stream = onednn::make_stream();
  (json ? print_json : serve)(layers, stream);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
