#include "runtime/plan/builder.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "base/memory.h"
#include "ir/registry.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/kernels/copy_rows.h"

namespace blocq {
namespace {

bool orders_coincide(const Shape& shape) {
  const std::int64_t count = element_count(shape);
  return shape.size() < 3 || shape[1] == 1 || count == 0 || count == shape[0] * shape[1];
}

std::unique_ptr<Step> make_reorder(const Operand& tensor, Order to) {
  const std::int64_t batch = tensor.shape[0];
  const std::int64_t channels = tensor.shape[1];
  const std::int64_t pixels = element_count(tensor.shape) / (batch * channels);
  Tensor from = placeholder(tensor.type, {batch, channels, pixels});
  Tensor result = placeholder(tensor.type, {batch, pixels, channels});
  if (to == Order::RowMajor) std::swap(from, result);
  return make_portable_step(make_op("Transpose", {{"perm", Ints{0, 2, 1}}}), {from}, {result},
                            "blocq:reorder");
}

}  // namespace

Ints memory_axes(std::size_t rank, Order order) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (order == Order::ChannelsLast && rank > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

Shape memory_shape(const Shape& logical, Order order) {
  Shape shape = memory_axes(logical.size(), order);
  for (std::int64_t& axis : shape) axis = logical[axis];
  return shape;
}

PlanTensor* PlanBuilder::add_tensor(DType type, Shape shape) {
  element_count(shape);
  return &tensors_.emplace_back(PlanTensor{{type, std::move(shape), {}}});
}

PlanTensor* PlanBuilder::add_input(DType type, Shape shape) {
  PlanTensor* tensor = add_tensor(type, shape);
  hold(*tensor, Order::RowMajor,
       add_buffer({.address = {Address::Space::Input, plan_->input_shapes.size()}}));
  plan_->input_shapes.push_back(std::move(shape));
  return tensor;
}

PlanTensor* PlanBuilder::add_constant(Tensor constant) {
  PlanTensor* tensor = add_tensor(constant.type(), constant.shape());
  tensor->constant = std::move(constant);
  return tensor;
}

BufferId PlanBuilder::add_buffer(Buffer buffer) {
  buffers_.push_back(buffer);
  return static_cast<BufferId>(buffers_.size() - 1);
}

void PlanBuilder::hold(PlanTensor& tensor, Order order, BufferId buffer) {
  tensor.buffer(order) = buffer;
  if (orders_coincide(tensor.shape)) tensor.buffers.fill(buffer);
}

BufferId PlanBuilder::read(PlanTensor& tensor, Order order) {
  if (!tensor.present()) return kNoBuffer;
  if (tensor.constant.defined() && !tensor.held_as(Order::RowMajor)) {
    hold(tensor, Order::RowMajor,
         add_buffer({.address = {Address::Space::Constant, plan_->constants.size()}}));
    plan_->constants.push_back(tensor.constant);
    if (tensor.folded) plan_->folded_bytes += tensor.byte_size();
  }
  if (!tensor.held_as(order)) {
    const BufferId from = tensor.buffer(order == Order::RowMajor ? Order::ChannelsLast : Order::RowMajor);
    add_step(make_reorder(tensor, order), {from}, {write(tensor, order)});
  }
  return tensor.buffer(order);
}

BufferId PlanBuilder::write(PlanTensor& tensor, Order order) {
  hold(tensor, order, add_buffer({.bytes = tensor.byte_size()}));
  return tensor.buffer(order);
}

void PlanBuilder::alias(PlanTensor& tensor, Order order, BufferId buffer) {
  buffers_[buffer].sole_writer = -1;
  hold(tensor, order, buffer);
}

void PlanBuilder::alias(PlanTensor& tensor, Order order, const Cut& cut) {
  hold(tensor, order, cut.rows == 1 ? cut.source : add_buffer({.bytes = tensor.byte_size(), .cut = cut}));
}

void PlanBuilder::gather_if_cut(BufferId buffer) {
  const std::optional<Cut> cut = buffer == kNoBuffer ? std::nullopt : std::exchange(buffers_[buffer].cut, {});
  if (!cut) return;
  const std::size_t row_bytes = buffers_[buffer].bytes / cut->rows;
  append_step(make_copy_rows_step({cut->rows, row_bytes, cut->stride, row_bytes}), {cut->source}, {buffer});
}

BufferId PlanBuilder::part_of(BufferId whole, std::size_t offset) {
  gather_if_cut(whole);
  buffers_[whole].sole_writer = -1;
  if (buffers_[whole].whole != kNoBuffer) {
    offset += buffers_[whole].address.offset;
    whole = buffers_[whole].whole;
  }
  return add_buffer({.address = {.offset = offset}, .whole = whole});
}

bool PlanBuilder::redirect(PlanTensor& tensor, Order order, BufferId part, std::int64_t row_stride) {
  if (!tensor.single_use || !tensor.held_as(order)) return false;
  const int writer = buffers_[tensor.buffer(order)].sole_writer;
  if (writer < 0 || (row_stride != 0 && !plan_->steps[writer].step->set_output_stride(row_stride)))
    return false;
  wiring_[writer].outputs = {part};
  return true;
}

void PlanBuilder::add_step(std::unique_ptr<Step> step, std::vector<BufferId> inputs,
                           std::vector<BufferId> outputs, std::int64_t macs) {
  for (const BufferId input : inputs) gather_if_cut(input);
  append_step(std::move(step), std::move(inputs), std::move(outputs), macs);
}

void PlanBuilder::append_step(std::unique_ptr<Step> step, std::vector<BufferId> inputs,
                              std::vector<BufferId> outputs, std::int64_t macs) {
  for (const BufferId input : inputs) {
    if (input != kNoBuffer) buffers_[input].sole_writer = -1;
  }
  if (outputs.size() == 1) buffers_[outputs[0]].sole_writer = static_cast<int>(wiring_.size());
  wiring_.push_back({std::move(inputs), std::move(outputs), add_buffer({.bytes = step->scratch_bytes()})});
  plan_->thread_scratch_stride =
      std::max(plan_->thread_scratch_stride, round_up(step->thread_scratch_bytes(), kCacheLine));
  plan_->steps.push_back({.step = std::move(step), .node = node_, .macs = macs});
}

// An arena buffer that holds an output is moved into the caller's memory. An input, a constant, another
// output or a part of a buffer is copied there.
void PlanBuilder::deliver(PlanTensor& tensor) {
  const Address output{Address::Space::Output, plan_->outputs.size()};
  plan_->outputs.push_back({tensor.type, tensor.shape, {}});
  const std::size_t bytes = tensor.byte_size();
  if (bytes == 0) return;
  const BufferId held = read(tensor, Order::RowMajor);
  gather_if_cut(held);
  if (buffers_[held].address.space == Address::Space::Arena) {
    buffers_[held].address = output;
  } else {
    add_step(make_copy_rows_step({.row_bytes = bytes}), {held}, {add_buffer({.address = output})});
  }
}

void PlanBuilder::place_buffers() {
  std::vector<Lifetime> lifetimes(buffers_.size(), {0, INT_MAX, 0});

  for (int step = 0; step < std::ssize(wiring_); ++step) {
    const auto touch = [&](BufferId id) {
      if (id == kNoBuffer) return;
      if (buffers_[id].whole != kNoBuffer) id = buffers_[id].whole;
      if (buffers_[id].address.space != Address::Space::Arena) return;
      lifetimes[id] = {buffers_[id].bytes, std::min(lifetimes[id].first_step, step), step};
    };
    std::ranges::for_each(wiring_[step].inputs, touch);
    std::ranges::for_each(wiring_[step].outputs, touch);
    touch(wiring_[step].scratch);
  }
  const std::size_t start = threads_ * plan_->thread_scratch_stride;
  ArenaLayout layout = lay_out_arena(lifetimes, threads_);
  // The layout for several threads trades memory for speed, so the compact one may still fit.
  if (start + layout.bytes + plan_->output_bytes() > memory_limit_) layout = lay_out_arena(lifetimes, 1);
  for (std::size_t id = 0; id < buffers_.size(); ++id) {
    Address& address = buffers_[id].address;
    if (address.space == Address::Space::Arena) address.offset = start + layout.offsets[id];
  }
  plan_->arena_bytes = start + layout.bytes;
}

Address PlanBuilder::address_of(BufferId buffer) const {
  if (buffer == kNoBuffer) return {};
  if (buffers_[buffer].whole == kNoBuffer) return buffers_[buffer].address;
  Address address = buffers_[buffers_[buffer].whole].address;
  address.offset += buffers_[buffer].address.offset;
  return address;
}

void PlanBuilder::find_largest_node() {
  std::size_t largest = 0;
  for (std::size_t step = 0; step < wiring_.size(); ++step) {
    const PlannedStep& planned = plan_->steps[step];
    std::size_t bytes =
        buffers_[wiring_[step].scratch].bytes + threads_ * planned.step->thread_scratch_bytes();
    for (const BufferId id : wiring_[step].outputs)
      bytes += buffers_[buffers_[id].whole == kNoBuffer ? id : buffers_[id].whole].bytes;
    if (planned.node < 0 || bytes <= largest) continue;
    largest = bytes;
    plan_->largest_node = planned.node;
  }
}

void PlanBuilder::find_uses_of_callers_memory() {
  plan_->last_reads.assign(plan_->input_shapes.size(), -1);
  plan_->first_writes.assign(plan_->outputs.size(), INT_MAX);
  for (int step = 0; step < std::ssize(plan_->steps); ++step) {
    for (const Address& address : plan_->steps[step].inputs) {
      if (address.space == Address::Space::Input) plan_->last_reads[address.index] = step;
    }
    for (const Address& address : plan_->steps[step].outputs) {
      if (address.space != Address::Space::Output) continue;
      plan_->first_writes[address.index] = std::min(plan_->first_writes[address.index], step);
    }
  }
}

std::unique_ptr<Plan> PlanBuilder::finish(const std::vector<PlanTensor*>& outputs) {
  start_node(-1);
  for (PlanTensor* output : outputs) deliver(*output);
  place_buffers();
  for (std::size_t step = 0; step < wiring_.size(); ++step) {
    plan_->steps[step].scratch = address_of(wiring_[step].scratch);
    for (const BufferId id : wiring_[step].inputs) plan_->steps[step].inputs.push_back(address_of(id));
    for (const BufferId id : wiring_[step].outputs) plan_->steps[step].outputs.push_back(address_of(id));
  }
  find_largest_node();
  find_uses_of_callers_memory();
  return std::move(plan_);
}

}  // namespace blocq
