#pragma once

#include "base/parallel.h"
#include "ops/attention/cached_shape.h"
#include "ops/attention/rotary.h"

namespace blocq {

/// The owner of caches that live from call to call. In those, each head's rows may be followed by spare
/// capacity.
class CacheKeeper {
 public:
  virtual ~CacheKeeper() = default;
  /// In rows per head. 0 if `cache` is not one of the keeper's.
  virtual std::int64_t capacity_of(const void* cache) const = 0;
  /// Called before a call overwrites a part of the past, so that the keeper can restore it if the call fails.
  virtual void remember(std::byte* rows, std::size_t bytes) = 0;
  /// Called before the keeper allocates an output that no attention will append to in this call. That output
  /// must be dense, with no spare capacity.
  virtual void expect_whole_output() = 0;
};

/// One call of CachedAttention, except for its products and its softmax. The fast and the portable kernel
/// share it. A present cache may be the same memory as its past.
class CachedCall {
 public:
  struct Query {
    std::int64_t batch = 0;
    std::int64_t head = 0;
    std::int64_t token = 0;
  };
  /// The keys that a query may see.
  struct Sight {
    Range keys;
    /// The query's row of the mask. Null if there is no mask, or if it hides nothing within `keys`.
    const void* mask = nullptr;
  };
  struct Softmax {
    float largest;
    float total;
  };

  /// `shapes` are the inputs as CachedShape takes them. Checks the lengths and positions. `keeper` may be
  /// null.
  CachedCall(const CachedAttentionParams& params, Inputs shapes, const void* const* inputs,
             void* const* outputs, CacheKeeper* keeper);

  const CachedAttentionParams& params() const { return params_; }
  const CachedShape& shape() const { return shape_; }

  /// One for each head of each sequence, of K and of V.
  std::int64_t cache_count() const { return 2 * shape_.cache_batches * shape_.cache_heads; }
  /// How many elements append() moves for each, at most.
  std::int64_t elements_to_append() const;
  /// Fills one of the cache_count() present caches with its past and its new rows. `spare` has room for a row
  /// of K.
  void append(std::int64_t cache, float* spare) const;

  /// Writes the query to `row`: rotated, scaled, and divided by any soft cap.
  void read_query(const Query& query, float* row) const;
  Sight sight_of(const Query& query) const;
  /// Rows of the present K or V, side by side. They are converted into `spare` unless they are float32.
  const float* cached_rows(std::size_t operand, const Query& query, Range keys, float* spare) const;
  /// Masks the scores of `keys`, which lie `stride` apart. Hidden keys get minus infinity.
  void apply_mask(const Sight& sight, Range keys, float* scores, std::int64_t stride) const;
  /// The softmax's state before the first key, which includes any sink.
  Softmax start_softmax(const Query& query) const;
  /// Divides the weighted sums by the softmax's total.
  void write_result(const Query& query, const float* sums, float total) const;

 private:
  struct Cache {
    const std::byte* past = nullptr;
    std::byte* present = nullptr;
    std::int64_t features = 0;
    /// In bytes.
    std::int64_t row = 0;
    std::int64_t past_head = 0;
    std::int64_t present_head = 0;
  };
  struct Sequence {
    /// Where its new rows start in the cache.
    std::int64_t start;
    /// Without padding.
    std::int64_t length;
  };

  template <class T>
  const T* input(std::size_t index) const {
    return index < input_count_ ? static_cast<const T*>(inputs_[index]) : nullptr;
  }
  bool is_first_prompt() const { return shape_.new_keys == shape_.most_keys; }
  Sequence sequence_of(std::int64_t batch) const;
  std::int64_t position_of(std::int64_t batch, std::int64_t token) const;
  void check_sequence(std::int64_t batch, std::int64_t positions) const;
  void remember_overwritten(std::int64_t batch, CacheKeeper& keeper) const;
  /// A new row of Q, K or V as attention takes it, which is put in `spare` if it is rotated.
  const float* new_row(std::size_t operand, const Query& at, float* spare) const;

  const CachedAttentionParams& params_;
  CachedShape shape_;
  const void* const* inputs_;
  std::size_t input_count_;
  float* result_;
  DType cache_type_;
  bool mask_adds_;
  std::array<Cache, 2> caches_;
  Rotation rotation_;
  std::int64_t positions_stride_ = 0;
  float scale_ = 1;
};

}  // namespace blocq
