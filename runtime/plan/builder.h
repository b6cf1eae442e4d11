#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/plan/plan.h"

namespace blocq {

/// How an activation lies in memory. Channels-last moves axis 1 to the end.
enum class Order : std::uint8_t { RowMajor, ChannelsLast };

/// For each axis in memory, the logical axis that it is.
Ints memory_axes(std::size_t rank, Order order);
Shape memory_shape(const Shape& logical, Order order);

using BufferId = int;
inline constexpr BufferId kNoBuffer = -1;

/// A tensor while a plan is made. It may be held in either order, or both.
struct PlanTensor : Operand {
  std::array<BufferId, 2> buffers = {kNoBuffer, kNoBuffer};
  /// Whether `constant` was computed for this plan, rather than being the model's.
  bool folded = false;
  /// Whether exactly one node reads it, once.
  bool single_use = false;
  /// Whether a conv or pool of a region reads it.
  bool wanted_channels_last = false;

  BufferId& buffer(Order order) { return buffers[static_cast<std::size_t>(order)]; }
  bool held_as(Order order) const { return buffers[static_cast<std::size_t>(order)] != kNoBuffer; }
  /// Whether reading it row-major would take a reorder.
  bool only_channels_last() const { return held_as(Order::ChannelsLast) && !held_as(Order::RowMajor); }
};

/// Rows with gaps between them, as a Split or Slice leaves them in its input.
struct Cut {
  /// Begins at the first row.
  BufferId source = kNoBuffer;
  std::int64_t rows = 1;
  /// In bytes.
  std::size_t stride = 0;
};

/// Collects a plan's steps, reorders tensors on demand, and at the end gives every buffer its place.
class PlanBuilder {
 public:
  PlanBuilder(int threads, std::uint64_t memory_limit) : threads_(threads), memory_limit_(memory_limit) {}

  /// The tensors live as long as the builder.
  PlanTensor* add_tensor(DType type, Shape shape);
  PlanTensor* add_input(DType type, Shape shape);
  PlanTensor* add_constant(Tensor constant);

  /// The steps added from now on belong to this node.
  void start_node(int node) { node_ = node; }

  /// Adds a reorder if the tensor is not yet held in this order. kNoBuffer for one that was left out.
  BufferId read(PlanTensor& tensor, Order order);
  BufferId write(PlanTensor& tensor, Order order);
  /// Makes `tensor` another name for what a buffer holds.
  void alias(PlanTensor& tensor, Order order, BufferId buffer);
  /// The part of `whole` that starts `offset` bytes in.
  BufferId part_of(BufferId whole, std::size_t offset);
  /// Makes `tensor` a name for the rows of a cut. They are gathered only once a step reads the tensor.
  void alias(PlanTensor& tensor, Order order, const Cut& cut);
  /// The cut that a buffer stands for, if its rows have not been gathered.
  const std::optional<Cut>& cut_of(BufferId buffer) const { return buffers_[buffer].cut; }
  /// Has the step that made `tensor` write it into `part` instead, with `row_stride` elements between its
  /// rows unless that is 0. Returns whether it could.
  bool redirect(PlanTensor& tensor, Order order, BufferId part, std::int64_t row_stride);

  void add_step(std::unique_ptr<Step> step, std::vector<BufferId> inputs, std::vector<BufferId> outputs,
                std::int64_t macs = 0);

  std::size_t step_count() const { return wiring_.size(); }

  std::unique_ptr<Plan> finish(const std::vector<PlanTensor*>& outputs);

 private:
  struct Buffer {
    std::size_t bytes = 0;
    Address address{Address::Space::Arena};
    /// For a part of another buffer, at address.offset.
    BufferId whole = kNoBuffer;
    /// The step whose only output this is, as long as nothing else refers to it.
    int sole_writer = -1;
    std::optional<Cut> cut;
  };
  struct Wiring {
    std::vector<BufferId> inputs;
    std::vector<BufferId> outputs;
    BufferId scratch = kNoBuffer;
  };

  BufferId add_buffer(Buffer buffer);
  void hold(PlanTensor& tensor, Order order, BufferId buffer);
  void gather_if_cut(BufferId buffer);
  void append_step(std::unique_ptr<Step> step, std::vector<BufferId> inputs, std::vector<BufferId> outputs,
                   std::int64_t macs = 0);
  void deliver(PlanTensor& tensor);
  void place_buffers();
  void find_largest_node();
  void find_uses_of_callers_memory();
  Address address_of(BufferId buffer) const;

  int threads_;
  std::uint64_t memory_limit_;
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
  std::deque<PlanTensor> tensors_;
  std::vector<Buffer> buffers_;
  std::vector<Wiring> wiring_;
  int node_ = -1;
};

}  // namespace blocq
