#pragma once

// For a source of a new kind, whose examples are decoded many at a time.

#include <c10/util/FunctionRef.h>

#include <functional>
#include <hodcart/dataset.hpp>

namespace hodcart {

namespace detail {
class BlockBuilder;
}

/// Takes the examples of one block, in order.
class BlockWriter {
 public:
  /// \private
  explicit BlockWriter(detail::BlockBuilder& builder) : builder_(builder) {}

  /// Adds the example that `fill` writes, as `Dataset::fill` would. If it throws, that one is a bad
  /// example, and the block goes on. A block is decoded for all epochs, so `fill` cannot draw.
  void add(c10::function_ref<void(Row&)> fill);

 private:
  detail::BlockBuilder& builder_;
};

/// Examples that are decoded together.
struct SourceBlock {
  /// Where they lie, if that is a file. Errors name it, and a change to it is an error.
  std::optional<File> file{};
  std::int64_t examples = 0;
  /// About what they take once they are decoded.
  std::int64_t bytes = 0;
  /// Adds exactly that many. Any worker may call it, and more than once. If it throws, all are bad
  /// examples.
  std::function<void(BlockWriter&)> decode{};
};

/// The examples of the blocks, one after another. The library decodes ahead, keeps what it has
/// decoded within the memory budget, and gives the dataset its blocks, its lengths and a
/// fingerprint of the files.
[[nodiscard]] std::shared_ptr<Dataset> block_source(std::vector<Field> fields,
                                                    std::vector<SourceBlock> blocks);

}  // namespace hodcart
