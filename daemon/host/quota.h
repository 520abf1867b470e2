/* Counts something that users share. Root has a share of its own beyond the total, so others cannot lock it out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct quota;

struct quota *quota_new(uint32_t per_user, uint32_t total);
void quota_free(struct quota *quota);

/* Waits up to `wait_ns` for room. */
bool quota_take(struct quota *quota, uint32_t uid, uint64_t wait_ns);
void quota_release(struct quota *quota, uint32_t uid);
