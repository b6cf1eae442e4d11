#include "views/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace blocq::cli {
namespace {

using Json = nlohmann::ordered_json;

// In ASCII, so that no name can control a terminal.
std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

Json step_json(const StepProfile& step) {
  return {{"name", step.name},     {"sources", step.sources},
          {"kernel", step.kernel}, {"ms", step.seconds * 1e3},
          {"macs", step.macs},     {"gmacs_per_second", gmacs_per_second(step)}};
}

}  // namespace

std::string info_json(const SystemInfo& info) {
  return dump({{"version", info.version},
               {"onednn_version", info.onednn_version},
               {"cpu", info.cpu},
               {"isa", info.isa},
               {"fast_int8", info.fast_int8},
               {"default_threads", info.default_threads}});
}

std::string benchmark_json(const Benchmark& benchmark) {
  const Latency& latency = benchmark.latency;
  Json json = {{"model", benchmark.model},
               {"cpu", benchmark.cpu},
               {"isa", benchmark.isa},
               {"threads", benchmark.threads},
               {"callers", benchmark.callers},
               {"inputs", Json::array()},
               {"load_ms", benchmark.load_seconds * 1e3},
               {"calls", latency.calls},
               {"min_ms", latency.fastest * 1e3},
               {"mean_ms", latency.mean * 1e3},
               {"p50_ms", latency.p50 * 1e3},
               {"p99_ms", latency.p99 * 1e3},
               {"calls_per_second", latency.calls_per_second},
               {"peak_memory_bytes", benchmark.peak_memory_bytes}};
  if (const std::optional<Prompt>& prompt = benchmark.prompt)
    json["prompt"] = {{"tokens", prompt->tokens}, {"ms", prompt->seconds * 1e3}};
  for (const auto& [name, tensor] : benchmark.feeds) {
    json["inputs"].push_back({{"name", name},
                              {"type", to_string(tensor.type())},
                              {"shape", tensor.shape()},
                              {"made_up", std::ranges::count(benchmark.made_up, name) > 0}});
  }
  for (const StepProfile& step : benchmark.profile) json["profile"].push_back(step_json(step));
  return dump(json);
}

std::string comparison_json(const Comparison& comparison) {
  Json json = {{"within_contract", comparison.within_contract()}, {"layers", Json::array()}};
  for (const LayerComparison& layer : comparison.layers) {
    json["layers"].push_back({{"name", layer.name},
                              {"op", layer.op},
                              {"kernel", layer.kernel},
                              {"output_type", to_string(layer.output_type)},
                              {"elements", layer.elements},
                              {"differing", layer.differing},
                              {"largest_difference", layer.largest_difference},
                              {"within_contract", layer.within_contract},
                              {"saturating_pairs", layer.saturating_pairs}});
  }
  for (const QuantizationError& layer : comparison.errors) {
    json["quantization_errors"].push_back({{"name", layer.name},
                                           {"error", layer.error},
                                           {"input_error", layer.input_error},
                                           {"weight_error", layer.weight_error}});
  }
  return dump(json);
}

std::string chrome_trace(const Profile& profile) {
  Json events = Json::array();
  for (const StepProfile& step : profile) {
    events.push_back({{"name", step.name},
                      {"cat", step.kernel},
                      {"ph", "X"},
                      {"ts", step.start_seconds * 1e6},
                      {"dur", step.seconds * 1e6},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", step_json(step)}});
  }
  return dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

}  // namespace blocq::cli
