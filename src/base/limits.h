#pragma once

#include <cstdint>

// Past these, input is refused before anything is allocated. docs/limits.md lists them for users.
namespace blocq::limits {

inline constexpr std::int64_t kMaxRank = 32;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 34;
/// Of subgraphs and function calls.
inline constexpr int kMaxNesting = 32;
/// In subgraphs and in the bodies of function calls, all together.
inline constexpr std::int64_t kMaxExpandedNodes = 2'000'000;
/// Of one node.
inline constexpr int kMaxAttributes = 1024;
inline constexpr int kMaxThreads = 1024;

}  // namespace blocq::limits
