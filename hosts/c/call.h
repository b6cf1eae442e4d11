#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "blocq/c_api.h"
#include "blocq/session.h"

struct blocq_call {
  using Names = std::vector<std::string>;

  /// Has `run_model` compute the outputs that were asked for, or else `usual_outputs`, and keeps them.
  void run(const Names& usual_outputs,
           blocq::FunctionRef<std::vector<blocq::Tensor>(const Names&)> run_model);

  blocq::Feeds feeds;
  std::set<std::string> asked_for;
  blocq::OutputBuffers buffers;
  std::map<std::string, blocq::Tensor> results;
  std::atomic<bool> cancelled = false;
};
