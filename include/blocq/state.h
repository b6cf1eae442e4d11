#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq {

/// One conversation or stream on a session: it keeps some outputs of each call as inputs of the next, such as
/// a decoder's cache. States are independent, so calls on several may overlap; those on one take turns.
class BLOCQ_API State {
 public:
  State(State&&) noexcept;
  State& operator=(State&&) noexcept;
  ~State();

  /// From each kept output to its input.
  const StatePairs& pairs() const;

  /// As Session::run(). A paired input that is left out is what the last call gave, and at first zeros or an
  /// empty cache; one that is fed takes the place of that. With no names, it returns the outputs that are not
  /// paired. A call that fails leaves the state as it was.
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& output_names = {});
  /// The same with buffers, as in Session::run(). That of a paired output gets a copy of what is kept.
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& output_names,
                          const OutputBuffers& buffers);
  /// The same call, timed step by step.
  std::vector<StepProfile> profile(const Feeds& feeds);
  /// Starts anew, and frees what was kept.
  void reset();

 private:
  friend class Session;
  class Parts;
  explicit State(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace blocq
