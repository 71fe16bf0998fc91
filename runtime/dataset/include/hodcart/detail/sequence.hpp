#pragma once

#include <cstdint>
#include <string>

#include <hodcart/detail/streamed_order.hpp>

namespace hodcart::detail {

/// A dataset whose epochs are stretches of one endless, shuffled sequence. Its answers follow the
/// current Mixing.
class EndlessOrder {
 public:
  /// Its fingerprint, as far as it bears on all before that ordinal of that epoch.
  [[nodiscard]] virtual std::string fingerprint_before(std::int64_t epoch,
                                                       std::int64_t ordinal) const = 0;

  /// Whether that differs from the one at the start of the epoch.
  [[nodiscard]] virtual bool changes_before(std::int64_t epoch, std::int64_t ordinal) const = 0;
  /// Of each source, for positions.
  [[nodiscard]] virtual const std::vector<std::int64_t>& lanes() const = 0;
  /// Null for a source that has none.
  [[nodiscard]] virtual BlockLists source_blocks() const = 0;
  /// As `StreamedOrder::visit_blocks`.
  virtual void visit_blocks(std::int64_t epoch, OrdinalRange ordinals,
                            const BlockVisitor& visitor) const = 0;

 protected:
  ~EndlessOrder() = default;
};

}  // namespace hodcart::detail
