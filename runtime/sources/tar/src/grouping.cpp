// Which members of a shard are one example. Stored positions point into the order that this gives.

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "indexing.hpp"

namespace hodcart::detail {
namespace {

constexpr std::int32_t no_member = -1;

struct MemberName {
  std::string_view key;
  std::string field;
  int hidden_folders = 0;
};

/// Nothing, for a member that is passed over.
std::optional<MemberName> parsed(std::string_view name, bool dots_in_keys) {
  while (name.starts_with("./")) name.remove_prefix(2);
  const std::size_t start = name.rfind('/') + 1;
  const std::size_t dot = dots_in_keys ? name.rfind('.') : name.find('.', start);
  if (dot == std::string_view::npos || dot < start || name[start] == '.') return std::nullopt;
  MemberName parts{name.substr(0, dot), std::string(name.substr(dot + 1))};
  boost::to_lower(parts.field, std::locale::classic());
  bool is_first = true;
  for (std::size_t from = 0; from < name.size();) {
    const std::string_view part = name.substr(from, name.find('/', from) - from);
    from += part.size() + 1;
    if (part.empty() || part == "." || part == "..") continue;
    if (std::exchange(is_first, false) && part.starts_with("__") && part.ends_with("__")) return {};
    if (part.starts_with('.')) ++parts.hidden_folders;
  }
  return parts;
}

struct Example {
  struct Choice {
    std::int32_t member = no_member;
    std::int32_t rival = no_member;  // One that fits as well.
    int rank = 0;
  };

  [[nodiscard]] std::int64_t found() const {
    return std::ranges::count_if(choices, [](const Choice& choice) { return choice.member >= 0; });
  }

  std::int32_t first = 0;
  int hidden_folders = 0;
  c10::SmallVector<Choice, 3> choices;
};

struct Grouping {
  std::vector<Example> examples;
  std::int64_t whole = 0;    // Those with one clear member for each rule.
  std::int64_t partial = 0;  // The others that have any.
};

void consider(Example& example, std::int32_t number, const ShardMember& member,
              std::string_view field, const ExampleRules& rules) {
  for (std::size_t rule = 0; rule < rules.members.size(); ++rule) {
    const std::optional<int> rank = rules.members[rule].rank(field, member);
    Example::Choice& choice = example.choices[rule];
    if (!rank || (choice.member >= 0 && *rank > choice.rank)) continue;
    choice = choice.member >= 0 && *rank == choice.rank
                 ? Example::Choice{choice.member, number, *rank}
                 : Example::Choice{number, no_member, *rank};
  }
}

Grouping grouped(const ShardIndex& index, const ExampleRules& rules, bool dots_in_keys) {
  Grouping grouping;
  std::vector<Example>& examples = grouping.examples;
  boost::unordered_flat_map<std::string_view, std::size_t> latest;  // By key.
  boost::unordered_flat_map<std::pair<std::string_view, std::string>, std::size_t> owners;
  for (std::int32_t i = 0; i < std::ssize(index.entries); ++i) {
    const ShardMember member = index[i];
    const std::optional<MemberName> name = parsed(member.name, dots_in_keys);
    if (!name) continue;
    std::size_t& own = latest.try_emplace(name->key, examples.size()).first->second;
    const auto [owner, is_new] = owners.try_emplace({name->key, name->field}, own);
    if (!is_new && owner->second == own) own = examples.size();
    owner->second = own;
    if (own == examples.size()) {
      examples.push_back(
          {i, name->hidden_folders, decltype(Example::choices)(rules.members.size())});
    }
    consider(examples[own], i, member, name->field, rules);
  }

  // Hidden folders hold copies and caches, but the whole dataset may lie under one.
  int fewest_hidden = std::numeric_limits<int>::max();
  for (const Example& example : examples) {
    if (example.found() > 0) fewest_hidden = std::min(fewest_hidden, example.hidden_folders);
  }
  std::erase_if(examples, [&](const Example& example) {
    return example.hidden_folders > fewest_hidden || (rules.needs_a_member && example.found() == 0);
  });
  for (const Example& example : examples) {
    const bool is_whole = std::ranges::all_of(example.choices, [](const Example::Choice& choice) {
      return choice.member >= 0 && choice.rival < 0;
    });
    grouping.whole += is_whole ? 1 : 0;
    grouping.partial += !is_whole && example.found() > 0 ? 1 : 0;
  }
  return grouping;
}

// "cat.1.jpg" and "cat.1.cls" belong together, and so do "1.jpg" and "1.seg.png".
Grouping likeliest_grouping(const ShardIndex& index, const ExampleRules& rules) {
  const auto has_dots = [&](std::size_t member) {
    const std::string_view name = index[member].name;
    return std::ranges::count(name.substr(name.rfind('/') + 1), '.') > 1;
  };
  Grouping plain = grouped(index, rules, false);
  if (std::ranges::none_of(std::views::iota(std::size_t{0}, index.entries.size()), has_dots))
    return plain;
  Grouping dotted = grouped(index, rules, true);
  if (dotted.whole <= plain.whole || dotted.partial > 0) return plain;
  const auto is_whole_and_plain = [&](const Example& example) {
    return std::ranges::none_of(example.choices, [&](const Example::Choice& choice) {
      return choice.member < 0 || has_dots(choice.member);
    });
  };
  // Where a key has members both with dots and without, either way would be a guess.
  boost::unordered_flat_map<std::string_view, std::int32_t> plain_keys;
  for (const Example& example : plain.examples) {
    if (is_whole_and_plain(example))
      plain_keys[parsed(index[example.first].name, false)->key] = example.choices[0].member;
  }
  for (const Example& example : dotted.examples) {
    if (example.found() == 0 || is_whole_and_plain(example)) continue;
    const std::string_view name = index[example.choices[0].member].name;
    const auto other = plain_keys.find(parsed(name, false)->key);
    if (other == plain_keys.end()) continue;
    if (!rules.needs_a_member && rules.members.size() == 1) return plain;
    fail(quote(name), " may be an example of its own, or a part of that of ",
         quote(index[other->second].name),
         "; set dots_in_keys to true for the first, or false for the second");
  }
  return dotted;
}

}  // namespace

std::vector<std::string> member_names(const File& shard) {
  const ShardIndex index = index_shard(shard, "");
  std::vector<std::string> names;
  boost::unordered_flat_set<std::string> seen;
  for (std::size_t i = 0; i < index.entries.size(); ++i) {
    const std::optional<MemberName> name = parsed(index[i].name, /*dots_in_keys=*/true);
    const std::optional<MemberName> plain = parsed(index[i].name, /*dots_in_keys=*/false);
    // In "cat.1.jpg" the number is a part of the key, and in "1.seg.png" the word is not.
    if (!name || !plain) continue;
    const bool is_key = plain->field.find_first_of("0123456789") < plain->field.rfind('.');
    const std::string& field = is_key ? name->field : plain->field;
    if (seen.insert(field).second) names.push_back(field);
  }
  return names;
}

std::vector<std::int32_t> group_members(const ShardIndex& index, const ExampleRules& rules,
                                        std::optional<bool> dots_in_keys) {
  std::vector<Example> examples =
      (dots_in_keys ? grouped(index, rules, *dots_in_keys) : likeliest_grouping(index, rules))
          .examples;
  if (rules.needs_a_member) {
    std::ranges::sort(examples, {}, [](const Example& example) {
      return example.choices[0].member >= 0 ? example.choices[0].member : example.first;
    });
  }
  std::vector<std::int32_t> members;
  members.reserve(examples.size() * (rules.members.size() + 1));
  for (const Example& example : examples) {
    for (std::size_t rule = 0; rule < rules.members.size(); ++rule) {
      const Example::Choice& choice = example.choices[rule];
      members.push_back(choice.member);
      if (choice.member < 0) continue;
      const ShardMember member = index[choice.member];
      if (choice.rival >= 0) {
        fail("both ", quote(member.name), " and ", quote(index[choice.rival].name),
             " may be an example's ", rules.members[rule].name, rules.members[rule].way_out);
      }
      if (member.size == ShardMember::sparse)
        fail_unsupported(quote(member.name), " is sparse; write the tar without -S");
      if (member.size < 0)
        fail_unsupported(quote(member.name), " is a symbolic link; write the tar with -h");
    }
    members.push_back(example.first);
  }
  return members;
}

}  // namespace hodcart::detail
