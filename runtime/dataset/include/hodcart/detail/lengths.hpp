#pragma once

// For `packed` and `max_tokens`, which need every example's length.

#include <hodcart/detail/block_lists.hpp>

namespace hodcart::detail {

/// The dataset itself if it has lengths, and else the same examples with lengths from a pass: those
/// of `field` or, with none, of its longest. Throws Error, naming `user`, if that cannot be done.
std::shared_ptr<const Dataset> measured(std::shared_ptr<const Dataset> dataset,
                                        std::string_view user, const std::string& field = {});

/// Says that this thread is about to ask for the lengths of all examples in some blocks. A source
/// that has to decode a block for one length then has all of them decoded in parallel.
///
/// It is no parameter of `Dataset::length`, because the source may lie behind wrappers of the
/// user's, and it is no call beforehand, because those may have lengths of their own.
class WantingLengths {
 public:
  /// `is_scattered` says that the examples will then be read without regard to their blocks, so
  /// that these are worth keeping.
  WantingLengths(std::function<BlockLists()> blocks, bool is_scattered);
  WantingLengths(const WantingLengths&) = delete;
  WantingLengths& operator=(const WantingLengths&) = delete;
  ~WantingLengths();

  /// For a source that lacks a length. A block that fails is left for its examples to report.
  static void measure_now();

 private:
  std::function<BlockLists()> blocks_;
  bool is_scattered_;
  const WantingLengths* outer_;
};

}  // namespace hodcart::detail
