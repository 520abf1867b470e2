/* Tokens for TCP. A token is its claims in plain text and their HMAC, so the daemon keeps no list of them. Each user
 * has a key of their own in the state folder, and removing it revokes all of that user's tokens. */
#pragma once

#include "util/log.h"

#include <stdint.h>

struct token_claims {
    uint32_t uid;
    bool read_only;
    uint64_t expires_s; /* Unix time; 0 for never */
};

struct tokens;

int tokens_open(struct tokens **result, const char *state_dir, struct error *error);
void tokens_close(struct tokens *tokens);

/* Negative, with the reason, while keys cannot be kept. It puts them back if the state folder was deleted, and
 * otherwise costs a few system calls. The message names the folder. */
int tokens_check(struct tokens *tokens, struct error *error);

/* The caller frees `*token`. */
int tokens_mint(struct tokens *tokens, const struct token_claims *claims, char **token, struct error *error);

/* Returns 0, -EKEYREJECTED, or -EIO if the daemon cannot tell. */
int tokens_verify(struct tokens *tokens, const char *token, uint64_t now_s, struct token_claims *claims,
                  struct error *error);

int tokens_revoke(struct tokens *tokens, uint32_t uid, struct error *error);
