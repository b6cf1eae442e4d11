#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "blocq/survey.h"
#include "ir/graph.h"

namespace blocq {

/// Initializers whose elements a host, such as ONNX Runtime, holds in memory. The passes read them in place,
/// so most are never copied: a weight is replaced by its packed form.
class LentConstants {
 public:
  struct Loan {
    std::span<const std::byte> bytes;
    /// The owner for a tensor that views the bytes. Null if they must be copied.
    std::shared_ptr<const void> owner;
  };

  explicit LentConstants(Survey::Constants constants) : constants_(std::move(constants)) {}

  /// Empty if the host has no such initializer.
  std::optional<Loan> find(const std::string& name) const;

  /// Copies each constant of the graph that still points into memory that the host lent only for the load,
  /// and stops lending that memory. Returns false if some tensor still refers to it.
  bool end_loan(Graph& graph);

 private:
  Survey::Constants constants_;
  std::shared_ptr<const void> for_the_load_ = std::make_shared<bool>();
  std::shared_ptr<const void> for_good_ = std::make_shared<bool>();
};

}  // namespace blocq
