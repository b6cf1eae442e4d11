#pragma once

#include <string>
#include <vector>

namespace blocq {

struct OperatorName {
  std::string domain;
  std::string type;

  auto operator<=>(const OperatorName&) const = default;
};

/// The operators that have no kernel because import turns them into others, sorted.
std::vector<OperatorName> expanded_operators();

}  // namespace blocq
