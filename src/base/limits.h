#pragma once

#include <cstdint>

// Past these, input is refused before anything is allocated. docs/limits.md lists them for users.
namespace blocq::limits {

inline constexpr std::int64_t kMaxRank = 32;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 34;
/// The depth to which subgraphs and function calls may nest.
inline constexpr int kMaxNesting = 32;
/// The total number of nodes in subgraphs and in the bodies of function calls.
inline constexpr std::int64_t kMaxExpandedNodes = 2'000'000;
/// Per node.
inline constexpr int kMaxAttributes = 1024;
inline constexpr int kMaxThreads = 1024;

}  // namespace blocq::limits
