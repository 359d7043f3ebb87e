/* SPDX-License-Identifier: MIT */
#ifndef UTIL_H
#define UTIL_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)
#define add_relaxed(object, value) atomic_fetch_add_explicit(object, value, memory_order_relaxed)

#define CACHE_LINE 64

/* A bijection after which consecutive numbers look unrelated (SplitMix64's finalizer). */
static inline uint64_t scramble(uint64_t x)
{
	x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
	return x ^ (x >> 31);
}

#define HEX_DIGITS "0123456789abcdef"

/* Writes 16 digits, without a terminator, and returns their end. */
static inline char *append_hex(char *end, uint64_t value)
{
	for (int shift = 60; shift >= 0; shift -= 4)
		*end++ = HEX_DIGITS[value >> shift & 15];
	return end;
}

/* From the kernel, so that no two processes share a seed. */
uint64_t random_seed(void);

/* Reads up to @size - 1 bytes and terminates them. Returns their number, or -errno. */
ssize_t read_text(const char *path, char *text, size_t size);

/* The library has no other way to tell of a fault in its set-up. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
