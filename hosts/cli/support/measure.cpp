#include "support/measure.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <future>
#include <numeric>

#include "support/stopwatch.h"

namespace blocq::cli {
namespace {

constexpr std::size_t kFewestCalls = 5;
// More samples would barely improve the statistics, and would inflate the measured peak memory.
constexpr std::size_t kMostCalls = 200'000;

struct Caller {
  std::vector<float> seconds;
  double start = 0;
  double end = 0;
};

// By nearest rank.
double percentile(const std::vector<float>& sorted, double share) {
  return sorted[static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

Latency summarize(const std::vector<Caller>& callers) {
  std::vector<float> all;
  for (const Caller& caller : callers) all.insert(all.end(), caller.seconds.begin(), caller.seconds.end());
  std::ranges::sort(all);
  const double elapsed = std::ranges::max_element(callers, {}, &Caller::end)->end -
                         std::ranges::min_element(callers, {}, &Caller::start)->start;
  const auto calls = static_cast<double>(all.size());
  return {.calls = all.size(),
          .calls_per_second = calls / elapsed,
          .fastest = all.front(),
          .mean = std::accumulate(all.begin(), all.end(), 0.0) / calls,
          .p50 = percentile(all, 0.5),
          .p99 = percentile(all, 0.99)};
}

// Calls with the same feeds take the same steps.
Profile median_of(const std::vector<Profile>& profiles) {
  Profile median = profiles.front();
  std::vector<double> samples(profiles.size());
  double start = 0;
  for (std::size_t step = 0; step < median.size(); ++step) {
    for (std::size_t call = 0; call < profiles.size(); ++call)
      samples[call] = profiles[call].at(step).seconds;
    std::ranges::sort(samples);
    median[step].start_seconds = start;
    median[step].seconds = samples[samples.size() / 2];
    start += median[step].seconds;
  }
  return median;
}

}  // namespace

Latency latency_of(const std::vector<float>& seconds) {
  return summarize({{seconds, 0, std::accumulate(seconds.begin(), seconds.end(), 0.0)}});
}

Latency measure_latency(const Session& session, const Feeds& feeds, int callers, int runs, double seconds) {
  const std::size_t fewest = runs > 0 ? runs : kFewestCalls;
  const std::size_t most = runs > 0 ? runs : kMostCalls / callers;
  const Stopwatch clock;
  std::atomic<int> warm = 0;
  std::atomic<bool> failed = false;
  const auto call_repeatedly = [&] {
    // Each thread has its own arena to warm up. They all start timing together.
    session.run(feeds);
    ++warm;
    do {
      session.run(feeds);
    } while (warm < callers && !failed);
    Caller caller{.start = clock.seconds()};
    caller.end = caller.start;
    while (caller.seconds.size() < fewest ||
           (caller.seconds.size() < most && caller.end - caller.start < seconds)) {
      const double before = caller.end;
      session.run(feeds);
      caller.end = clock.seconds();
      caller.seconds.push_back(static_cast<float>(caller.end - before));
    }
    return caller;
  };
  const auto guarded = [&](const auto& work) {
    try {
      return work();
    } catch (...) {
      failed = true;
      throw;
    }
  };

  std::vector<std::future<Caller>> others(callers - 1);
  guarded([&] {
    for (auto& other : others) other = std::async(std::launch::async, guarded, call_repeatedly);
  });
  std::vector<Caller> results = {guarded(call_repeatedly)};
  for (auto& other : others) results.push_back(other.get());
  return summarize(results);
}

Profile measure_steps(const Session& session, const Feeds& feeds) {
  constexpr std::size_t kMostProfiles = 31;
  constexpr double kSeconds = 0.5;
  session.run(feeds);
  std::vector<Profile> profiles;
  const Stopwatch stopwatch;
  while (profiles.size() < kFewestCalls ||
         (profiles.size() < kMostProfiles && stopwatch.seconds() < kSeconds)) {
    profiles.push_back(session.profile(feeds));
  }
  return median_of(profiles);
}

double total_seconds(const Profile& profile) {
  double total = 0;
  for (const StepProfile& step : profile) total += step.seconds;
  return total;
}

double gmacs_per_second(const StepProfile& step) {
  return step.seconds > 0 ? static_cast<double>(step.macs) / step.seconds / 1e9 : 0;
}

std::int64_t peak_memory_bytes() {
  // getrusage would count what the parent had before it started this program.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(6)) * 1024;
  }
  return 0;
}

}  // namespace blocq::cli
