#include "partition/regions.h"

#include <algorithm>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/attention/attention.h"
#include "ops/attention/cached.h"
#include "ops/fused/contraction.h"
#include "ops/fused/norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/recurrent/recurrence.h"
#include "partition/disjoint_sets.h"

namespace blocq {
namespace {

enum class Role : std::uint8_t {
  Fallback,
  ShapeArithmetic,
  /// Offloaded only if offloadable nodes connect it to an anchor.
  Companion,
  /// A contraction or a fused op on 8-bit data: what a region is for.
  Anchor,
};

bool is_offloadable(Role role) { return role == Role::Companion || role == Role::Anchor; }

bool rounds_inside(const Node& node) {
  const auto* op = node.as<FusedPointwise>();
  return op && std::ranges::any_of(op->params().epilogue.steps, [](const EpilogueStep& step) {
           return std::holds_alternative<RoundTrip>(step);
         });
}

Role role_of(const Graph& graph, const Node& node) {
  if (node.as<Contraction>() || node.as<FusedAttention>() || node.as<Recurrence>() || rounds_inside(node))
    return Role::Anchor;
  if (node.as<CachedAttention>() && graph.type_of(node.inputs[0]) == DType::Float32) return Role::Anchor;
  const auto is_bytes = [&](ValueId value) { return is_8bit(graph.type_of(value)); };
  if (node.as<FusedPointwise>() || node.as<FusedPool>() || node.as<FusedNorm>())
    return std::ranges::any_of(node.inputs, is_bytes) || is_bytes(node.outputs[0]) ? Role::Anchor
                                                                                   : Role::Companion;
  const bool fits = is_bytes(node.input(0)) || graph.type_of(node.input(0)) == DType::Float32;
  return fits && node.op->traits().in_regions == InRegions::AsItIs ? Role::Companion : Role::Fallback;
}

std::string fallback_reason(const Graph& graph, const Node& node) {
  const std::string type = printable(node.op->spec().type);
  const DType data = graph.type_of(node.input(0));
  if (data != DType::Undefined && data != DType::Float32 && !is_8bit(data))
    return str("it works on ", data, ", and regions hold only float32 and 8-bit tensors");
  const bool has_fused_form = node.op->traits().in_regions == InRegions::IfFused;
  return has_fused_form ? str("this ", type, " does not fuse with any conv, dense, matmul or quantized step")
                        : str("regions have no kernel for ", type);
}

class RegionFinder {
 public:
  explicit RegionFinder(Graph& graph) : graph_(graph), producers_(graph.values.size(), -1) {}

  void run() {
    find_roles();
    drop_lone_companions();
    number_regions(find_levels());
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      Node& node = graph_.nodes[i];
      if (node.region != kNoRegion || !node.reason.empty()) continue;
      if (roles_[i] == Role::ShapeArithmetic) {
        node.reason = "it depends only on shapes and constants";
      } else if (role_of(graph_, node) == Role::Companion) {
        node.reason =
            "no conv, dense, matmul or quantized step is next to it, so a region would gain nothing";
      } else {
        node.reason = fallback_reason(graph_, node);
      }
    }
  }

 private:
  /// The nodes that feed this one at run time.
  std::vector<int> feeders(const Node& node) const {
    std::vector<int> found;
    for (const ValueId input : node.inputs) {
      const int producer = input == kNoValue ? -1 : producers_[input];
      if (producer >= 0 && roles_[producer] != Role::ShapeArithmetic) found.push_back(producer);
    }
    return found;
  }

  void find_roles() {
    const auto known_at_planning = [&](ValueId value) {
      return value == kNoValue || graph_.constant(value) ||
             (producers_[value] >= 0 && roles_[producers_[value]] == Role::ShapeArithmetic);
    };
    for (const Node& node : graph_.nodes) {
      const bool planned =
          node.op->reads_only_shapes() ||
          (!node.op->is_contraction() && !node.op->has_dynamic_shapes() &&
           !node.op->traits().runs_every_call && std::ranges::all_of(node.inputs, known_at_planning));
      for (const ValueId output : node.outputs) producers_[output] = static_cast<int>(roles_.size());
      roles_.push_back(planned ? Role::ShapeArithmetic : role_of(graph_, node));
    }
  }

  /// Companions that no chain of offloadable nodes links to an anchor go to the fallback.
  void drop_lone_companions() {
    DisjointSets linked(roles_.size());
    for (int i = 0; i < std::ssize(roles_); ++i) {
      if (!is_offloadable(roles_[i])) continue;
      for (const int feeder : feeders(graph_.nodes[i])) {
        if (is_offloadable(roles_[feeder])) linked.join(i, feeder);
      }
    }
    std::vector<bool> anchored(roles_.size());
    for (int i = 0; i < std::ssize(roles_); ++i) {
      if (roles_[i] == Role::Anchor) anchored[linked.find(i)] = true;
    }
    for (int i = 0; i < std::ssize(roles_); ++i) {
      if (roles_[i] == Role::Companion && !anchored[linked.find(i)]) roles_[i] = Role::Fallback;
    }
  }

  /// A node's level is the largest number of times that any path to it passes from an offloadable node to the
  /// fallback. No path between two offloadable nodes of one level goes through the fallback, so they can
  /// share a region.
  std::vector<int> find_levels() const {
    std::vector<int> levels(roles_.size());
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::ShapeArithmetic) continue;
      for (const int feeder : feeders(graph_.nodes[i])) {
        const bool leaves = is_offloadable(roles_[feeder]) && !is_offloadable(roles_[i]);
        levels[i] = std::max(levels[i], levels[feeder] + (leaves ? 1 : 0));
      }
    }
    return levels;
  }

  void number_regions(const std::vector<int>& levels) {
    std::vector<int> regions(roles_.size() + 1, kNoRegion);
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::Anchor) regions[levels[i]] = 0;
    }
    int count = 0;
    for (int& region : regions) {
      if (region != kNoRegion) region = count++;
    }
    for (std::size_t i = 0; i < roles_.size(); ++i)
      graph_.nodes[i].region = is_offloadable(roles_[i]) ? regions[levels[i]] : kNoRegion;
  }

  Graph& graph_;
  std::vector<int> producers_;
  std::vector<Role> roles_;
};

}  // namespace

void assign_regions(Graph& graph) { RegionFinder(graph).run(); }

}  // namespace blocq
