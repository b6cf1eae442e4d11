#pragma once

#include <stdexcept>

#define BLOCQ_API __attribute__((visibility("default")))

namespace blocq {

/// Every failure that Blocq reports. The message names the file, node or tensor, and the cause.
class BLOCQ_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call ended early because its CancelScope asked for that. The session stays usable.
class BLOCQ_API Cancelled : public Error {
 public:
  Cancelled() : Error("the call was cancelled") {}
};

}  // namespace blocq
