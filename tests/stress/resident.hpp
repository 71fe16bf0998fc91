#pragma once

#include <unistd.h>

#include <fstream>

namespace testing {

inline long resident_mib() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize() >> 20;
}

}  // namespace testing
