#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "blocq/survey.h"
#include "ir/graph.h"

namespace blocq {

/// The elements of initializers that a host holds. The passes read them in place, and
/// so most are never copied: a weight is replaced by its packed form.
class LentConstants {
 public:
  struct Loan {
    std::span<const std::byte> bytes;
    /// For a tensor that uses them in place. Null if none may.
    std::shared_ptr<const void> owner;
  };

  explicit LentConstants(Survey::Constants constants) : constants_(std::move(constants)) {}

  /// Empty if the host has no such initializer.
  std::optional<Loan> find(const std::string& name) const;

  /// Gives the graph its own copy of each constant that is still the host's and does not last, and lends
  /// those no more. Returns false if one is in use even so.
  bool end_loan(Graph& graph);

 private:
  Survey::Constants constants_;
  std::shared_ptr<const void> for_the_load_ = std::make_shared<bool>();
  std::shared_ptr<const void> for_good_ = std::make_shared<bool>();
};

}  // namespace blocq
