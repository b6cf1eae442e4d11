#include "views/text.h"

#include <algorithm>

#include "blocq/text.h"
#include "support/elements.h"

namespace blocq::cli {
namespace {

std::string group_section(const std::string& heading, const std::vector<NodeGroup>& groups,
                          const std::string& if_none, bool all) {
  if (groups.empty()) return if_none;
  std::string text = concat('\n', heading, ":\n");
  for (const NodeGroup& group : groups) {
    text +=
        concat("  ", group.names.size(), " x ", printable(group.op),
               group.macs > 0 ? " (" + large_number(group.macs) + " MACs)" : "", ": ",
               printable(group.reason), "\n      ", list_of(group.names, all ? group.names.size() : 3), '\n');
  }
  return text;
}

std::string node_table(const Explanation& explanation) {
  std::vector<Row> rows = {{"Node", "Operator", "Runs in", "Kernel or reason"}};
  for (const NodeReport& node : explanation.nodes) {
    const bool offloaded = node.placement == Placement::Offloaded;
    rows.push_back({printable(node.name), printable(node.op),
                    node.placement == Placement::Folded ? "(folded)" : region_name(node.region),
                    printable(offloaded && !node.kernel.empty() ? node.kernel : node.reason)});
  }
  return '\n' + table(rows, "llll");
}

std::string weight_table(const Explanation& explanation) {
  if (explanation.weights.empty()) return "";
  std::vector<Row> rows = {{"Weight", "Layout", "Kernel layout", "Logical", "Padded", "Stored"}};
  for (const WeightReport& weight : explanation.weights) {
    rows.push_back({printable(weight.name), weight.layout, weight.kernel_layout,
                    to_string(weight.logical_shape), to_string(weight.padded_shape),
                    to_string(weight.stored_shape)});
  }
  return '\n' + table(rows, "llllll");
}

// The source that the step is named after comes first, ahead of the conversions around it.
std::string sources_of(const StepProfile& step) {
  std::vector<std::string> sources = step.sources;
  std::ranges::stable_partition(sources, [&](const std::string& source) { return source == step.name; });
  return list_of(sources, 3);
}

std::string step_table(const Profile& profile) {
  if (profile.empty()) return "";
  const double total = total_seconds(profile);
  std::vector<Row> rows = {{"Time", "Share", "GMAC/s", "Kernel", "Step", "Sources"}};
  for (const StepProfile& step : profile) {
    rows.push_back({duration(step.seconds), percent(total > 0 ? step.seconds / total : 0),
                    step.macs > 0 ? fixed(gmacs_per_second(step), 1) : "", printable(step.kernel),
                    shortened(step.name, 44), sources_of(step)});
  }
  rows.push_back({duration(total), "", "", "total"});
  return '\n' + table(rows, "rrrlll");
}

}  // namespace

std::string explanation_text(const Report& report, bool all) {
  constexpr std::size_t kFewNodes = 50;
  const Explanation& explanation = report.explanation;
  std::vector<Row> summary = summary_rows(report);
  summary.insert(summary.begin(), {"Model", printable(report.model)});
  const std::string details = all || explanation.nodes.size() <= kFewNodes
                                  ? node_table(explanation) + weight_table(explanation)
                                  : concat("\nAdd --all to list the ", explanation.nodes.size(),
                                           " nodes and the weights' layouts.\n");
  return table(summary, "ll") +
         group_section("On the fallback", fallback_groups(explanation), "\nNothing runs on the fallback.\n",
                       all) +
         group_section("In float", float_groups(explanation), "", all) + details + step_table(report.profile);
}

std::string benchmark_text(const Benchmark& benchmark) {
  const Latency& latency = benchmark.latency;
  std::vector<Row> rows = {
      {"Model", printable(benchmark.model)},
      {"CPU", concat(printable(benchmark.cpu), ", ", benchmark.isa, ", ",
                     count_of(benchmark.threads, "thread"), " a call")},
  };
  for (const auto& [name, tensor] : benchmark.feeds) {
    const bool made_up = std::ranges::count(benchmark.made_up, name) > 0;
    rows.push_back(
        {"Input", concat(printable(name), ' ', type_and_shape(tensor), made_up ? " (made up)" : "")});
  }
  rows.push_back({"Load", duration(benchmark.load_seconds)});
  const std::optional<Prompt>& prompt = benchmark.prompt;
  if (prompt) {
    rows.push_back({"Prompt", concat(count_of(prompt->tokens, "token"), " in ", duration(prompt->seconds),
                                     ", ", fixed(prompt->tokens / prompt->seconds, 1), " tokens/s")});
  }
  const std::string unit = prompt ? "token" : "call";
  rows.push_back(
      {"Latency", concat("p50 ", duration(latency.p50), ", p99 ", duration(latency.p99), ", fastest ",
                         duration(latency.fastest), ", over ", count_of(latency.calls, unit))});
  rows.push_back({"Throughput", concat(fixed(latency.calls_per_second, 1), ' ', unit, "s/s from ",
                                       count_of(benchmark.callers, "caller"))});
  rows.push_back(
      {"Peak memory", fixed(static_cast<double>(benchmark.peak_memory_bytes) / (1 << 20), 1) + " MiB"});
  return table(rows, "ll") + step_table(benchmark.profile);
}

}  // namespace blocq::cli
