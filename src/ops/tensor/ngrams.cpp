// TfIdfVectorizer, for integer tokens.
#include <algorithm>
#include <map>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

class TfIdfVectorizer final : public Op {
 public:
  explicit TfIdfVectorizer(OpReader& reader)
      : shortest_(reader.required<std::int64_t>("min_gram_length")),
        longest_(reader.required<std::int64_t>("max_gram_length")),
        most_skipped_(reader.required<std::int64_t>("max_skip_count")),
        mode_(static_cast<Mode>(reader.choice("mode", {"TF", "IDF", "TFIDF"}))),
        columns_(reader.required<Ints>("ngram_indexes")) {
    if (reader.find<Strings>("pool_strings")) fail("TfIdfVectorizer on strings is not supported");
    if (shortest_ < 1 || longest_ < shortest_ || most_skipped_ < 0)
      fail("its n-gram lengths or skip count are invalid");
    if (columns_.empty() || *std::ranges::min_element(columns_) < 0)
      fail("attribute 'ngram_indexes' is invalid");
    const auto* weights = reader.find<Floats>("weights");
    weights_ = weights ? *weights : Floats(columns_.size(), 1);
    read_pool(reader.required<Ints>("pool_int64s"), reader.required<Ints>("ngram_counts"));
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[0]);
    return {DType::Float32};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = inputs[0].shape();
    if (shape.size() > 2) fail("the input must have rank 2 or less, but has shape ", shape);
    if (shape.empty()) shape = {1};
    shape.back() = checked_add(*std::ranges::max_element(columns_), 1);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor tokens = cast(inputs[0], DType::Int64);
    const std::int64_t length = tokens.rank() == 0 ? 1 : tokens.shape().back();
    const std::int64_t width = outputs[0].shape().back();
    std::fill_n(outputs[0].data<float>(), outputs[0].size(), 0.0F);
    for (std::int64_t row = 0; row < outputs[0].size() / width; ++row) {
      const Ints counts = count_ngrams(tokens.elements<std::int64_t>().subspan(row * length, length));
      for (std::size_t i = 0; i < counts.size(); ++i) {
        const auto count =
            static_cast<float>(mode_ == Mode::Presence ? std::min<std::int64_t>(counts[i], 1) : counts[i]);
        outputs[0].data<float>()[row * width + columns_[i]] +=
            mode_ == Mode::Count ? count : count * weights_[i];
      }
    }
  }

 private:
  enum class Mode : std::uint8_t { Count, Presence, WeightedCount };

  void read_pool(const Ints& pool, const Ints& starts) {
    std::size_t ngrams = 0;
    for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
      const std::int64_t begin = starts[length - 1];
      const std::int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      if (begin < 0 || begin > end || end > std::ssize(pool) || (end - begin) % length != 0) {
        fail("attribute 'ngram_counts' does not fit the pool");
      }
      for (auto first = pool.begin() + begin; first != pool.begin() + end; first += length) {
        pool_.emplace(Ints(first, first + length), ngrams++);
      }
    }
    if (ngrams != columns_.size() || ngrams != weights_.size()) {
      fail("the pool has ", ngrams, " n-grams, but there are ", columns_.size(), " indexes and ",
           weights_.size(), " weights");
    }
    longest_ = std::min(longest_, std::ssize(starts));
  }

  Ints count_ngrams(std::span<const std::int64_t> tokens) const {
    Ints counts(columns_.size());
    Ints ngram;
    const std::int64_t length = std::ssize(tokens);
    for (std::int64_t skipped = 0; skipped <= std::min(most_skipped_, length); ++skipped) {
      for (std::int64_t start = 0; start < length; ++start) {
        ngram.clear();
        for (std::int64_t i = start; i < length && std::ssize(ngram) < longest_; i += skipped + 1) {
          ngram.push_back(tokens[i]);
          // A single token is the same n-gram whatever the skip.
          if (std::ssize(ngram) < shortest_ || (ngram.size() == 1 && skipped > 0)) continue;
          if (const auto found = pool_.find(ngram); found != pool_.end()) ++counts[found->second];
        }
      }
    }
    return counts;
  }

  std::int64_t shortest_;
  std::int64_t longest_;
  std::int64_t most_skipped_;
  Mode mode_;
  Ints columns_;
  Floats weights_;
  /// Each n-gram's position in `columns_` and `weights_`.
  std::map<Ints, std::size_t> pool_;
};

const OpRegistration kRegistration = {{"TfIdfVectorizer", 1, 1, construct<TfIdfVectorizer>}};

}  // namespace
}  // namespace blocq
