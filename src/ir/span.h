#pragma once

#include <string>
#include <vector>

namespace blocq {

/// A node of the model as its author saved it.
struct SourceNode {
  /// Its own name or, if it has none, one made of its position, type and output.
  std::string name;
  std::string op_type;
};

/// Whether `name` is the source's own name, or that of a part of it (see Span::part()).
bool is_part_of(const std::string& name, const SourceNode& source);

/// Where an IR node came from. Spans only describe: no pass may decide anything by them.
struct Span {
  /// When one node becomes several, the one that yields its result keeps the name and the others get
  /// NAME_PART_0, NAME_PART_1 and so on. A fused node has the name of its main source.
  std::string name;
  /// Indices into the sources of the node's own graph, ascending.
  std::vector<int> sources;

  /// The span of the `index`th extra node that this one becomes.
  Span part(int index) const;
};

}  // namespace blocq
