#pragma once

#include "runner.hpp"

namespace hodcart::detail {

/// The name of a stored pass's folder. Two passes have the same only if they give the same result.
/// It has three parts, so that a result that has gone stale can be told from another pass's.
class PassKey {
 public:
  /// Computes a sample of the pass.
  PassKey(const PassWork& work, const PassOptions& options, PassRunner& runner);

  [[nodiscard]] std::string name() const { return subject_ + inputs_ + details_; }
  [[nodiscard]] const std::string& subject() const { return subject_; }
  /// Whether that is this pass over the same files, from before they or the program changed.
  [[nodiscard]] bool supersedes(const std::string& other) const {
    return other.size() == name().size() && other.starts_with(subject_) &&
           !other.starts_with(subject_ + inputs_);
  }
  /// False where a later start could not tell that the result still holds. The name is then new.
  [[nodiscard]] bool is_reusable() const { return is_reusable_; }
  /// Judged from the sample, and so the same in every process that has this name.
  [[nodiscard]] double estimated_bytes() const { return estimated_bytes_; }

  /// Throws Error unless the sample comes out the same a second time.
  void refuse_unrepeatable(const PassWork& work, PassRunner& runner) const;

 private:
  std::string subject_;
  std::string inputs_;
  std::string details_;
  std::uint64_t sample_ = 0;
  bool is_reusable_ = true;
  double estimated_bytes_ = 0;
};

}  // namespace hodcart::detail
