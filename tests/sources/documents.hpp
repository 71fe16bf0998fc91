#pragma once

#include <hodcart/tokens.hpp>

#include "loader/examples.hpp"
#include "support/folder.hpp"

namespace testing {

using Documents = std::vector<Indices>;

template <class T>
std::string raw(const Indices& numbers) {
  const std::vector<T> narrow(numbers.begin(), numbers.end());
  return numbers.empty()
             ? ""
             : std::string(reinterpret_cast<const char*>(narrow.data()), narrow.size() * sizeof(T));
}

/// Writes NAME.idx and NAME.bin, of uint16, with two sequences in each document that is not empty.
inline std::filesystem::path write_megatron(const Folder& folder, const std::string& name,
                                            const Documents& documents) {
  Indices tokens;
  Indices lengths;
  Indices offsets;
  Indices firsts{0};
  for (const Indices& document : documents) {
    for (const std::int64_t half : {0, 1}) {
      if (document.empty()) break;
      offsets.push_back(2 * (std::ssize(tokens) + half * (std::ssize(document) / 2)));
      lengths.push_back((std::ssize(document) + half) / 2);
    }
    firsts.push_back(std::ssize(lengths));
    tokens.insert(tokens.end(), document.begin(), document.end());
  }
  (void)folder.write(name + ".bin", raw<std::uint16_t>(tokens));
  return folder.write(name + ".idx",
                      std::string("MMIDIDX\0\0", 9) + raw<std::int64_t>({1}) + '\x08' +
                          raw<std::int64_t>({std::ssize(lengths), std::ssize(firsts)}) +
                          raw<std::int32_t>(lengths) + raw<std::int64_t>(offsets) +
                          raw<std::int64_t>(firsts));
}

/// Every token is a different one.
inline Documents random_documents(hodcart::Random& random, std::int64_t count,
                                  std::int64_t longest) {
  Documents documents(count);
  std::int64_t token = 0;
  for (Indices& document : documents) {
    document.resize(random.bernoulli(0.15) ? 0 : random.integer(1, longest + 1));
    for (std::int64_t& each : document) each = ++token;
  }
  return documents;
}

}  // namespace testing
