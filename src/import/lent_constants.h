#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "ir/graph.h"

namespace blocq {

/// The elements of initializers that a host holds for the time of a load. The passes read them in place, and
/// so most are never copied: a weight is replaced by its packed form.
class LentConstants {
 public:
  /// By name, as ONNX stores them.
  using Bytes = std::map<std::string, std::span<const std::byte>>;

  explicit LentConstants(Bytes bytes) : bytes_(std::move(bytes)) {}

  /// Null if the host has no such initializer.
  const std::span<const std::byte>* find(const std::string& name) const;
  /// What a tensor that uses the host's memory must have as its owner. Null once none may.
  const std::shared_ptr<const void>& loan() const { return loan_; }

  /// Gives the graph its own copy of each constant that is still the host's, and lends no more. Returns false
  /// if the host's memory is in use even so.
  bool end_loan(Graph& graph);

 private:
  Bytes bytes_;
  std::shared_ptr<const void> loan_ = std::make_shared<bool>();
};

}  // namespace blocq
