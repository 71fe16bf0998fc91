#pragma once

// For portable vector code, which the compiler then builds once for each of these instruction sets.
// The dynamic linker picks one, before ThreadSanitizer is running. Such a function must not throw:
// GCC 12's callers assume that it cannot.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define HODCART_FOR_EACH_CPU __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define HODCART_FOR_EACH_CPU
#endif
