#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace blocq {

/// Lends each overlapping call an object of its own, and keeps it for a later call. Thread-safe.
template <class T>
class Pool {
 public:
  class Lease {
   public:
    Lease(Pool& pool, std::unique_ptr<T> object) : pool_(pool), object_(std::move(object)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(pool_.mutex_);
      pool_.idle_.push_back(std::move(object_));
    }

    T* operator->() const { return object_.get(); }
    T& operator*() const { return *object_; }

   private:
    Pool& pool_;
    std::unique_ptr<T> object_;
  };

  /// Lends the object that came back last, whose memory is likeliest to be in cache, or else a new `make()`.
  template <class Make>
  Lease take(const Make& make) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      // Room is made now, since a destructor must not fail for lack of memory.
      idle_.reserve(++made_);
      lock.unlock();
      return {*this, make()};
    }
    std::unique_ptr<T> object = std::move(idle_.back());
    idle_.pop_back();
    return {*this, std::move(object)};
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t made_ = 0;
};

}  // namespace blocq
