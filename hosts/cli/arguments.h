#pragma once

#include <optional>
#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq::cli {

inline constexpr int kDone = 0;
/// A bad model, a bad input or a mismatch.
inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;

/// The command line, parsed. Each command reads the fields that it has flags for.
struct Arguments {
  std::string model;
  Options options;
  /// Each is NAME=FILE or FILE.
  std::vector<std::string> inputs;
  InputShapes shapes;
  /// A file, or a folder for `run`. Empty for standard output.
  std::string output;
  bool json = false;
  bool profile = false;

  // explain
  bool dot = false;
  bool html = false;
  bool all = false;

  // check
  std::vector<std::string> folders;
  std::optional<double> absolute_tolerance;
  std::optional<double> relative_tolerance;

  // bench
  double seconds = 1;
  /// For each caller. 0 runs for `seconds`.
  int runs = 0;
  int callers = 1;
  std::string trace;
  /// For a decoder, if either is given: the tokens of the prompt, and those to generate.
  bool generates = false;
  int prompt = 128;
  int tokens = 128;

  // compare
  std::string float_model;
};

}  // namespace blocq::cli
