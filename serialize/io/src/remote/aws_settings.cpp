#include "aws_settings.hpp"

#include <boost/algorithm/string/split.hpp>
#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail::remote {
namespace {

using Profile = std::map<std::string, std::string>;

/// Adds one section of a file, and returns whether it is there. Libraries for such files refuse
/// the indented settings that AWS nests in them.
bool read_section(const char* name, const char* usual, const std::string& section,
                  Profile& profile) {
  const std::string path = variable(name).empty() ? variable("HOME") + usual : variable(name);
  if (local_files().status(path).kind != FileStatus::Kind::file) return false;
  std::vector<std::string> lines;
  boost::split(lines, File(path).read(0, 16 << 20), [](char letter) { return letter == '\n'; });
  bool is_found = false;
  bool is_inside = false;
  bool is_nested = false;
  for (const std::string& whole : lines) {
    const std::string_view line = trimmed(whole);
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      is_inside = trimmed(line.substr(1, line.find(']') - 1)) == section;
      is_found = is_found || is_inside;
      is_nested = false;
    } else if (is_inside && equals != std::string_view::npos && !line.starts_with('#') &&
               !(is_nested && (whole.starts_with(' ') || whole.starts_with('\t')))) {
      const std::string_view value = trimmed(line.substr(equals + 1));
      profile[lowered(trimmed(line.substr(0, equals)))] = value;
      is_nested = value.empty();
    }
  }
  return is_found;
}

std::string first_of(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find_if_not(choices, &std::string::empty);
  return found == choices.end() ? "" : *found;
}

}  // namespace

AwsSettings::AwsSettings() {
  const std::string name = first_of({variable("AWS_PROFILE"), "default"});
  Profile profile;
  bool is_known = read_section("AWS_CONFIG_FILE", "/.aws/config", "profile " + name, profile);
  if (name == "default") read_section("AWS_CONFIG_FILE", "/.aws/config", name, profile);
  is_known |= read_section("AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials", name, profile);
  if (!is_known && name != "default")
    fail_system("AWS_PROFILE names ", quote(name), ", which AWS's files lack");

  endpoint = first_of(
      {variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"), profile["endpoint_url"]});
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.empty() && !endpoint.starts_with("http://") && !endpoint.starts_with("https://"))
    fail_system("AWS_ENDPOINT_URL, or the profile's endpoint_url, should begin with https://");
  region = first_of({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile["region"]});

  const std::string unsigned_requests = lowered(variable("AWS_NO_SIGN_REQUEST"));
  if (unsigned_requests == "true" || unsigned_requests == "yes" || unsigned_requests == "1") return;
  if (!variable("AWS_ACCESS_KEY_ID").empty()) {
    fixed_keys = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                  variable("AWS_SESSION_TOKEN")};
  } else if (!profile["aws_access_key_id"].empty() && profile["role_arn"].empty()) {
    fixed_keys = {profile["aws_access_key_id"], profile["aws_secret_access_key"],
                  profile["aws_session_token"]};
  } else {
    has_role = keys_of_role().has_value();
  }
}

std::optional<AwsKeys> AwsSettings::keys() const { return has_role ? keys_of_role() : fixed_keys; }

}  // namespace hodcart::detail::remote
