// Times single layers and weight packing. Besides google-benchmark's flags it takes --isa=NAME and
// --threads=N. A layer's time includes any change of layout at the edges of its one-node region.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <string_view>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ops/fused/contraction.h"
#include "runtime/session/model.h"

namespace blocq {
namespace {

struct Variant {
  const char* name;
  bool quantized;
  Int8Kernels kernels;
};
constexpr Variant kInt8{"int8", true, Int8Kernels::Auto};
constexpr std::array kVariants = {kInt8, Variant{"int8_dnnl", true, Int8Kernels::Dnnl},
                                  Variant{"float", false, Int8Kernels::Auto}};

struct Layer {
  Shape data;
  Shape weight;
  std::int64_t stride = 1;
  /// Of the data, in quantization steps.
  float deviation = 32;
};

/// Bell-shaped like trained weights, and rectified if unsigned. Without VNNI, the values decide the speed.
Tensor random_tensor(DType type, const Shape& shape, float deviation = 32) {
  std::minstd_rand random(element_count(shape));
  std::normal_distribution<float> normal(0, deviation);
  Tensor tensor(type, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const float value = type == DType::UInt8 ? std::clamp(normal(random), 0.0F, 255.0F)
                                             : std::clamp(normal(random), -127.0F, 127.0F);
    if (type == DType::Float32) {
      tensor.data<float>()[i] = value / 128;
    } else {
      tensor.data<std::int8_t>()[i] = static_cast<std::int8_t>(static_cast<int>(value));
    }
  }
  return tensor;
}

OpPtr op_of(const Layer& layer, const ContractionParams& common) {
  if (layer.weight.size() == 2) return std::make_shared<FusedDense>(DenseParams{common});
  const Window window{.strides = Ints(2, layer.stride), .pads = Ints(4, layer.weight[2] / 2)};
  return std::make_shared<FusedConv>(ConvParams{common, window, layer.data[1] / layer.weight[1]});
}

Graph graph_of(const Layer& layer, bool quantized) {
  Graph graph;
  std::vector<ValueId> inputs(kFirstEpilogueOperand, kNoValue);
  inputs[kData] = graph.add_input({"data", quantized ? DType::UInt8 : DType::Float32});
  inputs[kWeight] =
      graph.add_constant("weight", random_tensor(quantized ? DType::Int8 : DType::Float32, layer.weight));
  inputs[kBias] = graph.add_constant("bias", random_tensor(DType::Float32, {layer.weight[0]}));
  ContractionParams common;
  if (quantized) {
    inputs[kWeightScale] = graph.add_constant("scale", make_scalar(1e-4F));
    common.epilogue.output = Quantization{DType::UInt8, 0.1F, 0};
  }
  Node& node = graph.add_node(op_of(layer, common), inputs, {"layer"});
  node.region = 0;
  graph.add_output(node.outputs[0]);
  return graph;
}

void time_layer(benchmark::State& state, const Layer& layer, const Variant& variant, Options options) {
  options.int8_kernels = variant.kernels;
  const Model model(graph_of(layer, variant.quantized), options);
  const NodeFacts facts = model.program->plan({layer.data})[0];
  const std::vector<Tensor> inputs = {random_tensor(model.inputs[0].type, layer.data, layer.deviation)};
  Tensor output(DType::Float32, facts.output_shape);
  const OutputAllocator allocate = [&](std::size_t, DType, const Shape&) { return output.data(); };
  model.program->run(inputs, allocate);
  while (state.KeepRunning()) model.program->run(inputs, allocate);
  state.counters["MAC"] = {static_cast<double>(facts.macs), benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel(str(facts.kernel, ' ', facts.kernel_layout));
}

void add_layer(const std::string& name, const Layer& layer, const Variant& variant, const Options& options) {
  benchmark::RegisterBenchmark(name, time_layer, layer, variant, options)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void add_convs(const Options& options) {
  const std::vector<std::pair<const char*, Layer>> layers = {
      {"7x7_3to64_224px", {{1, 3, 224, 224}, {64, 3, 7, 7}, 2}},
      {"3x3_64_56px", {{1, 64, 56, 56}, {64, 64, 3, 3}}},
      {"3x3_256_14px", {{1, 256, 14, 14}, {256, 256, 3, 3}}},
      {"3x3_512_7px", {{1, 512, 7, 7}, {512, 512, 3, 3}}},
      {"1x1_64to256_56px", {{1, 64, 56, 56}, {256, 64, 1, 1}}},
      {"1x1_1024to256_14px", {{1, 1024, 14, 14}, {256, 1024, 1, 1}}},
      {"depthwise_144_56px", {{1, 144, 56, 56}, {144, 1, 3, 3}}}};
  for (const auto& [name, layer] : layers) {
    for (const Variant& variant : kVariants)
      add_layer(str("conv/", name, '/', variant.name), layer, variant, options);
  }
}

void add_dense_layers(Options options) {
  for (const Layer& layer : {Layer{{1, 2048}, {1000, 2048}}, Layer{{128, 384}, {1536, 384}}}) {
    const std::string name = str(layer.data[0], 'x', layer.data[1], 'x', layer.weight[0], '/');
    options.dense_layout = "auto";
    for (const Variant& variant : kVariants)
      add_layer(str("dense/", name, variant.name), layer, variant, options);
    for (const char* layout : {"NC", "CN", "NC8c", "NC8n", "NC16n4c", "CN16n4c", "NC16c64n4c"}) {
      options.dense_layout = layout;
      add_layer(str("dense_layout/", name, layout), layer, kInt8, options);
    }
  }
}

void add_spreads(const Options& options) {
  for (const int deviation : {8, 16, 32, 64, 128}) {
    const Layer layer{.data = {128, 1024}, .weight = {512, 1024}, .deviation = static_cast<float>(deviation)};
    add_layer(str("data_deviation/", deviation), layer, kInt8, options);
  }
  add_layer("data_deviation/dnnl", {{128, 1024}, {512, 1024}}, kVariants[1], options);
}

void time_packing(benchmark::State& state, const Packing& packing, bool unpacks, int threads) {
  const ThreadScope scope(threads);
  const Tensor logical = random_tensor(DType::Int8, packing.logical_shape);
  const Tensor stored = pack(logical, packing.layout);
  while (state.KeepRunning())
    benchmark::DoNotOptimize(unpacks ? unpack(stored, packing) : pack(logical, packing.layout));
  state.SetBytesProcessed(state.iterations() * logical.size());
}

void add_packing(int threads) {
  const std::vector<std::pair<const char*, Shape>> forms = {{"OHWI16o4i", {512, 512, 3, 3}},
                                                            {"OHWI16o4i", {2048, 512, 1, 1}},
                                                            {"OIHW2i8o4i", {512, 512, 3, 3}},
                                                            {"CN", {1000, 2048}},
                                                            {"CN16n4c", {1000, 2048}}};
  for (const auto& [text, shape] : forms) {
    const Packing packing{Layout::parse(text, shape.size() == 2 ? "NC" : "OIHW"), shape};
    for (const bool unpacks : {false, true}) {
      benchmark::RegisterBenchmark(str(unpacks ? "unpack/" : "pack/", text, '/', shape[0], 'x', shape[1]),
                                   time_packing, packing, unpacks, threads)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

Options read_options(int argc, char** argv) {
  Options options{.threads = 1};
  for (const std::string_view argument : std::span(argv + 1, argv + argc)) {
    const std::string value(argument.substr(argument.find('=') + 1));
    if (argument.starts_with("--isa=")) {
      options.isa = parse_isa(value);
    } else if (argument.starts_with("--threads=")) {
      options.threads = std::stoi(value);
    } else {
      fail("unknown argument ", quote(argument));
    }
  }
  return options;
}

}  // namespace
}  // namespace blocq

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  const blocq::Options options = blocq::read_options(argc, argv);
  blocq::add_convs(options);
  blocq::add_dense_layers(options);
  blocq::add_spreads(options);
  blocq::add_packing(blocq::resolve_threads(options));
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
