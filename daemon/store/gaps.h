/* The times for which history lacks samples that it might have had. Outside them, no samples means no CPU time. */
#pragma once

#include "daemon/store/spans.h"
#include "profile/profile.h"

/* The store holds these numbers. */
enum gap_reason {
    GAP_UNKNOWN,   /* history cannot tell whether the daemon ran */
    GAP_OFF,       /* between a clean stop and the next start */
    GAP_CRASH,     /* between the last write of a daemon that did not stop cleanly and the next start */
    GAP_FROZEN,    /* the engine's loop stood still, while the kernel went on sampling */
    GAP_UNSTORED,  /* samples could not be written */
    GAP_DROPPED,   /* samples were dropped to make room */
    GAP_BEFORE,    /* history's beginning */
    GAP_EXPIRED,   /* past the retention */
    GAP_ASLEEP,    /* the host was */
    GAP_CLOCK,     /* the wall clock skipped this time */
    GAP_UNSAMPLED, /* a VM ran that could not be sampled */
    GAP_REASON_COUNT,
};

struct gap {
    struct span span; /* Unix time */
    enum gap_reason reason;
    bool is_partial;   /* some samples may be missing, but the time counts as observed */
    struct span noted; /* the part that is worth a note; it may be empty */
};

/* They are in order, and do not overlap. */
struct gaps {
    ARRAY(struct gap) all;
};

void gaps_free(struct gaps *gaps);

#define AUTO_GAPS __attribute__((cleanup(gaps_free)))

/* Its name in the API. */
const char *gap_reason_name(enum gap_reason reason);

/* 0 if there is no gap of that reason. */
uint64_t gaps_last_end_ns(const struct gaps *gaps, enum gap_reason reason);

/* How much of the span lies in gaps that are not partial. */
uint64_t gaps_unobserved_ns(const struct gaps *gaps, struct span span);

/* A sentence on the gaps of that reason, with their times, to free(); NULL if none is worth a note. */
char *gaps_describe(const struct gaps *gaps, enum gap_reason reason);
