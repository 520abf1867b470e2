/* Each user's key for signing tokens, in the state folder. Every function may be called from any thread. */
#pragma once

#include "util/log.h"

#include <stdint.h>

struct token_key {
    unsigned char bytes[32];
};

struct token_keys;

int token_keys_open(struct token_keys **result, const char *state_dir, struct error *error);
void token_keys_close(struct token_keys *keys);

/* Negative, with the reason, while keys cannot be kept. */
int token_keys_check(struct token_keys *keys, struct error *error);

/* Returns -ENOENT if the user has no key. */
int token_keys_find(struct token_keys *keys, uint32_t uid, struct token_key *key);
int token_keys_find_or_make(struct token_keys *keys, uint32_t uid, struct token_key *key, struct error *error);
int token_keys_remove(struct token_keys *keys, uint32_t uid, struct error *error);
