#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/blocks.hpp>
#include <hodcart/pool.hpp>

namespace hodcart::detail {

/// The blocks that one reader has announced, and the jobs that decode them before it needs them.
/// One thread owns it.
class DecodingAhead {
 public:
  /// The pool must outlive it.
  explicit DecodingAhead(Pool& pool) : pool_(pool) {}
  DecodingAhead(const DecodingAhead&) = delete;
  DecodingAhead& operator=(const DecodingAhead&) = delete;
  /// Drops the jobs that have not started, waits for the others, and leaves every block.
  ~DecodingAhead();

  /// Both pass over a block that has no cache, and may be called again and again.
  void expect(const Block& block);
  void leave(const Block& block) noexcept;

 private:
  struct Announced {
    std::shared_ptr<BlockCache> cache;
    Future<void> job;
  };

  Pool& pool_;
  std::atomic<bool> is_over_ = false;
  boost::unordered_flat_map<std::pair<const BlockCache*, std::size_t>, Announced> announced_;
};

}  // namespace hodcart::detail
