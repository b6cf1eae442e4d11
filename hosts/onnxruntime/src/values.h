#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "blocq/tensor.h"
#include "host.h"

// The host's values, in Blocq's terms.
namespace blocq::ort {

using Values = std::vector<Ort::ConstValueInfo>;

/// The node's inputs, followed by the outer values that its subgraphs use. Omitted inputs are null.
Values all_inputs(Ort::ConstNode node);

/// Empty unless the value is known to be a tensor of a type that Blocq has.
std::optional<DType> type_of(Ort::ConstValueInfo value);

/// Whether it is a tensor that both engines hold alike, so that one can hand it to the other in a run.
bool can_pass(Ort::ConstValueInfo value);

/// How much of a value's declaration describe() keeps.
enum class Detail : std::uint8_t { Type, Rank, Sizes };

ValueInfo describe(Ort::ConstValueInfo value, Detail detail);

/// The elements of a tensor as the host stores them.
std::span<const std::byte> bytes_of(Ort::ConstValue value);

struct Constant {
  std::string name;
  /// The host's. Null if it is not a tensor of a type that Blocq has.
  Ort::ConstValue value;
  /// Whether the host is expected to keep the elements at this address for every run.
  bool lasting = false;

  static Constant of(Ort::ConstValueInfo initializer);
};

/// Smaller constants are copied for Blocq, since operators may keep those as parameters.
inline constexpr std::size_t kSmallestLent = 4096;

}  // namespace blocq::ort
