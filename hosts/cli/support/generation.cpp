#include "support/generation.h"

#include <algorithm>

#include "blocq/state.h"
#include "blocq/text.h"
#include "support/elements.h"
#include "support/format.h"
#include "support/stopwatch.h"

namespace blocq::cli {
namespace {

/// Token ids stay below this, so that they fit any vocabulary.
constexpr std::int64_t kDistinctTokens = 16;

/// The inputs that decoders have beside their cache, for the tokens from `first` up to `end`.
Feeds feeds_for(const Session& session, const State& state, Feeds feeds, std::int64_t first,
                std::int64_t end) {
  for (const ValueInfo& input : session.inputs()) {
    const auto is_input = [&](const auto& pair) { return pair.second == input.name; };
    if (feeds.contains(input.name) || std::ranges::any_of(state.pairs(), is_input)) continue;
    const bool is_mask = input.name == "attention_mask";
    const bool is_position = input.name == "position_ids";
    if (!is_mask && !is_position && input.name != "input_ids")
      throw Error(
          concat("input ", quote(input.name), " cannot be made up for each token; give it with --input"));
    Tensor& tensor = feeds[input.name] = Tensor(input.type, {1, is_mask ? end : end - first});
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      set_element(tensor, i,
                  static_cast<float>(is_mask       ? 1
                                     : is_position ? first + i
                                                   : (first + i) % kDistinctTokens));
  }
  return feeds;
}

}  // namespace

void measure_generation(const Session& session, const Arguments& arguments, const Feeds& given,
                        Benchmark& result) {
  constexpr int kPrompts = 4;
  State state = session.new_state();
  std::int64_t length = 0;
  const auto next_feeds = [&](std::int64_t count) {
    length += count;
    return result.feeds = feeds_for(session, state, given, length - count, length);
  };
  const auto time_next = [&](std::int64_t count) {
    const Feeds feeds = next_feeds(count);
    const Stopwatch stopwatch;
    state.run(feeds);
    return static_cast<float>(stopwatch.seconds());
  };

  // The first prompt includes planning, so it is left out of the median.
  std::vector<float> seconds;
  for (int i = 0; i < kPrompts; ++i) {
    state.reset();
    length = 0;
    seconds.push_back(time_next(arguments.prompt));
  }
  seconds.erase(seconds.begin());
  result.prompt = {arguments.prompt, latency_of(seconds).p50};

  seconds.clear();
  for (int i = 0; i < arguments.tokens; ++i) seconds.push_back(time_next(1));
  result.latency = latency_of(seconds);
  result.peak_memory_bytes = peak_memory_bytes();
  if (arguments.profile || !arguments.trace.empty()) result.profile = state.profile(next_feeds(1));
}

}  // namespace blocq::cli
