#pragma once

#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq::cli {

using Profile = std::vector<StepProfile>;

struct Latency {
  std::size_t calls = 0;
  double calls_per_second = 0;
  // In seconds.
  double fastest = 0;
  double mean = 0;
  double p50 = 0;
  double p99 = 0;
};

struct Prompt {
  int tokens = 0;
  double seconds = 0;
};

/// What `blocq bench` reports.
struct Benchmark {
  std::string model;
  std::string cpu;
  std::string isa;
  int threads = 0;
  int callers = 0;
  Feeds feeds;
  std::vector<std::string> made_up;
  double load_seconds = 0;
  /// Set only for a decoder. `latency` then describes the tokens generated after the prompt.
  std::optional<Prompt> prompt;
  Latency latency;
  std::int64_t peak_memory_bytes = 0;
  /// Empty unless asked for.
  Profile profile;
};

/// The statistics of sequential calls, given each one's time.
Latency latency_of(const std::vector<float>& seconds);

/// Warms up, then times each call of `callers` threads: `runs` calls each, or for `seconds` if that is 0.
Latency measure_latency(const Session& session, const Feeds& feeds, int callers, int runs, double seconds);

/// Each step's median time over several warm calls, laid end to end.
Profile measure_steps(const Session& session, const Feeds& feeds);

double total_seconds(const Profile& profile);
/// 0 for a step that multiplies nothing.
double gmacs_per_second(const StepProfile& step);

/// The most memory that this process has had resident.
std::int64_t peak_memory_bytes();

}  // namespace blocq::cli
