/* Fixed-width types that are the same for the BPF compiler, which has no C library. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 s8;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;

#define COG_INLINE static inline __attribute__((always_inline, unused))

/* A function that the verifier checks once, apart from its callers. */
#ifdef __bpf__
#define COG_ROUTINE __attribute__((noinline))
#else
#define COG_ROUTINE static __attribute__((unused))
#endif
