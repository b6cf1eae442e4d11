#pragma once

#include <vector>

#include "blocq/session.h"
#include "runtime/session/model.h"

// Outputs that become inputs of the next call.
namespace blocq {

struct Pair {
  std::size_t input = 0;
  std::size_t output = 0;
  /// Whether attention appends to it where it lies.
  bool appends = false;
  /// Whether it starts with a length of 0.
  bool is_cache = false;
};

/// By their names, such as present.0.key and past_key_values.0.key.
std::vector<Pair> usual_pairs(const Model& model);
/// Throws if a name is unknown, an input is named twice, or two types differ.
std::vector<Pair> named_pairs(const Model& model, const StatePairs& names);

/// The input by which a merged decoder chooses between its branch for a prompt and that for a filled cache.
std::optional<std::size_t> cache_switch(const Model& model);

/// The shape of a pair's input before any call, with the sizes that the shapes of other inputs settle. Empty
/// if not even its rank is declared.
std::optional<Shape> starting_shape(const Model& model, const Pair& pair, const InputShapes& others);

}  // namespace blocq
