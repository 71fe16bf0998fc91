#pragma once

#include "http.hpp"

namespace hodcart::detail::remote {

/// What AWS's variables and files say, as its command line reads them.
struct AwsSettings {
  /// Throws Error for a file that cannot be read, or a profile that is in neither.
  AwsSettings();

  /// Nothing for a public bucket. Those of a role are renewed before they expire.
  [[nodiscard]] std::optional<AwsKeys> keys() const;

  std::string endpoint;  // Empty for AWS's own.
  std::string region;    // Empty if none is set.
  std::optional<AwsKeys> fixed_keys;
  bool has_role = false;
};

/// From a role, single sign-on, a process or the machine. Nothing without aws-c-auth.
std::optional<AwsKeys> keys_of_role();

}  // namespace hodcart::detail::remote
