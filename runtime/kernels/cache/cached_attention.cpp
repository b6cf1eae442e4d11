#include "runtime/kernels/cache/cached_attention.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/memory.h"
#include "runtime/kernels/cache/attend.h"
#include "runtime/kernels/cache/row_loops.h"

namespace blocq::own {
namespace {

using Query = CachedCall::Query;

constexpr std::int64_t kElementsWorthAThread = 1 << 14;
/// With fewer queries for each head of the cache, attend_as_columns() would leave too many lanes empty.
constexpr std::int64_t kLeastColumns = 12;

class CachedAttentionStep final : public Step {
 public:
  explicit CachedAttentionStep(const StepRequest& request)
      : params_(dynamic_cast<const CachedAttention&>(*request.op).params()),
        planned_inputs_(constants_or_outlines_of(request.inputs)),
        scratch_bytes_(
            cache::scratch_bytes(std::max(request.outputs[CachedAttention::kPresentKey].shape.back(),
                                          request.outputs[CachedAttention::kPresentValue].shape.back()))),
        threads_(request.threads) {}

  std::string kernel() const override { return "blocq:cached_attention"; }
  std::size_t thread_scratch_bytes() const override { return scratch_bytes_; }

  void run(const StepArguments& arguments) const override {
    const CachedCall call(params_, arguments.open_inputs ? *arguments.open_inputs : planned_inputs_,
                          arguments.inputs, arguments.outputs, arguments.keeper);
    const int parts = parts_for(call.cache_count(), call.elements_to_append());
    parallel_parts(parts, [&](int part) {
      const Range caches = share_of(call.cache_count(), part, parts);
      for (std::int64_t i = caches.begin; i < caches.end; ++i)
        call.append(i, arguments.scratch_of_part<float>(part));
    });
    const CachedShape& shape = call.shape();
    const bool few = shape.queries == 1 || shape.queries * shape.group() < kLeastColumns ||
                     shape.features == 0 || shape.value_features == 0;
    few ? attend_few(call, arguments) : attend_many(call, arguments);
  }

 private:
  int parts_for(std::int64_t tasks, std::int64_t elements_each) const {
    const std::int64_t per_thread =
        divide_up(kElementsWorthAThread, std::max<std::int64_t>(elements_each, 1));
    return static_cast<int>(std::clamp<std::int64_t>(tasks / per_thread, 1, threads_));
  }

  /// The queries of one head of the cache are numbered token by token, so neighbours see nearly the same
  /// keys.
  static Query query_at(const CachedShape& shape, std::int64_t cache_head, std::int64_t index) {
    return {cache_head / shape.cache_heads,
            cache_head % shape.cache_heads * shape.group() + index % shape.group(), index / shape.group()};
  }

  /// Threads share single queries, since there may be fewer heads in the cache than threads.
  void attend_few(const CachedCall& call, const StepArguments& arguments) const {
    const CachedShape& shape = call.shape();
    const std::int64_t per_head = shape.queries * shape.group();
    const std::int64_t count = shape.batches * shape.cache_heads * per_head;
    const int parts = parts_for(count, shape.most_keys * shape.features);
    parallel_parts(parts, [&](int part) {
      std::array<Query, cache::kMostRows> queries;
      for (Range left = share_of(count, part, parts); left.size() > 0;) {
        const std::int64_t first = left.begin % per_head;
        const std::int64_t rows = std::min({left.size(), per_head - first, cache::kMostRows});
        for (std::int64_t i = 0; i < rows; ++i)
          queries[i] = query_at(shape, left.begin / per_head, first + i);
        cache::attend_as_rows(call, std::span(queries).first(rows), arguments.scratch_of_part<float>(part));
        left.begin += rows;
      }
    });
  }

  /// Late tokens see the most keys, so their blocks are handed out first.
  void attend_many(const CachedCall& call, const StepArguments& arguments) const {
    const CachedShape& shape = call.shape();
    const std::int64_t per_head = shape.queries * shape.group();
    const std::int64_t cache_heads = shape.batches * shape.cache_heads;
    std::atomic<std::int64_t> left = cache_heads * divide_up(per_head, cache::kMostColumns);
    parallel_parts(parts_for(left, shape.most_keys * shape.features * kLeastColumns), [&](int part) {
      std::array<Query, cache::kMostColumns> queries;
      for (std::int64_t block = 0; (block = --left) >= 0;) {
        const std::int64_t first = block / cache_heads * cache::kMostColumns;
        const std::int64_t count = std::min(per_head - first, cache::kMostColumns);
        for (std::int64_t i = 0; i < count; ++i) queries[i] = query_at(shape, block % cache_heads, first + i);
        cache::attend_as_columns(call, std::span(queries).first(count),
                                 arguments.scratch_of_part<float>(part));
      }
    });
  }

  CachedAttentionParams params_;
  std::vector<Tensor> planned_inputs_;
  std::size_t scratch_bytes_;
  int threads_;
};

}  // namespace

std::unique_ptr<Step> make_cached_attention_step(const StepRequest& request) {
  return std::make_unique<CachedAttentionStep>(request);
}

}  // namespace blocq::own
