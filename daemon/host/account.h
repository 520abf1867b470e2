/* One account for each user. Whatever a user makes the daemon hold or do is charged to it, so that their excess is
 * refused, or lost, before it reaches another user. account.c has the limits. Safe from any thread.
 *
 * Room in the ring is the one thing that is counted elsewhere, since the kernel must refuse it: see bpf/sample.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum resource {
    /* Charged to the user who asks. */
    RESOURCE_CONNECTIONS,
    RESOURCE_RECORDINGS,
    RESOURCE_RECORDED_BYTES,
    RESOURCE_QUERIES,
    RESOURCE_DECODERS,
    RESOURCE_WATCHES,
    RESOURCE_HEAP_GRAPHS,
    /* Charged to the user who started a process. */
    RESOURCE_VMS,
    RESOURCE_DESCRIPTORS,
    RESOURCE_EXECUTABLES,
    RESOURCE_PARSERS,
    RESOURCE_JOB_THREADS,
    RESOURCE_EXAMINATIONS,
    RESOURCE_NAME_BYTES,
    RESOURCE_BACKLOG_BYTES,
    RESOURCE_SOURCE_READERS,
    RESOURCE_SOURCE_BYTES,
    /* Charged to either: the loop's time in this turn, and what is left of earlier turns that ran over. */
    RESOURCE_LOOP_NS,
    RESOURCE_COUNT,
};

enum root_rule {
    ROOT_AS_ANY_USER,
    ROOT_BEYOND_TOTAL, /* so that other users cannot lock it out */
    ROOT_UP_TO_TOTAL,  /* since it runs whole hosts' worth of containers */
};

struct limit {
    const char *name; /* in the API */
    uint64_t per_user, total;
    uint64_t reserve;    /* what each user may have even when the total is used up */
    bool leaves_as_much; /* a user gets more only while they hold less than is free */
    enum root_rule root_rule;
};

struct accounts;
/* A reason, in words for the user of a VM. */
#define SHARE_OF_FILES_IS_USED                                                                                         \
    "its user's VMs hold their whole share of the daemon's open files; run fewer VMs or threads, or raise the "        \
    "daemon's limit of open files"

struct account;

/* The limit of descriptors follows from the process's own limit at this moment. */
struct accounts *accounts_new(void);
void accounts_free(struct accounts *accounts);

/* Change a limit only before the accounts are used. */
struct limit *accounts_edit_limit(struct accounts *accounts, enum resource resource);

/* The account lasts as long as `accounts`. */
struct account *account_of(struct accounts *accounts, uint32_t uid);
uint32_t account_uid(const struct account *account);
const struct limit *account_limit(const struct account *account, enum resource resource);

uint64_t account_used(const struct account *account, enum resource resource);
/* Whether the user may have one more. */
bool account_has_room(const struct account *account, enum resource resource);

/* For things that are counted one by one. It waits up to `wait_ns` for room. */
bool account_take(struct account *account, enum resource resource, uint64_t wait_ns);
void account_give_back(struct account *account, enum resource resource);

/* For background work that may take only a part of the time. Each piece of it earns the user a rest, and rests add up.
 */
void account_add_rest(struct account *account, uint64_t rest_ns);
uint64_t account_rest_ns(const struct account *account); /* what is left of them */

/* An amount that is known only once it is held. So ask account_has_room() first, and set the charge afterwards. One
 * thread at a time may use it. Without an account it charges nobody. */
struct charge {
    struct account *account;
    enum resource resource;
    uint64_t amount;
};

void charge_set(struct charge *charge, uint64_t amount);
void charge_move(struct charge *charge, struct account *account);
