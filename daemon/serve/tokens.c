#include "daemon/serve/tokens.h"

#include "daemon/host/token_keys.h"
#include "util/buffer.h"
#include "util/memory.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <string.h>

#define TOKEN_PREFIX "stspy1."

enum {
    MAC_SIZE = 32,
};

struct tokens {
    struct token_keys *keys;
};

int tokens_open(struct tokens **result, const char *state_dir, struct error *error)
{
    struct tokens tokens;
    int code = token_keys_open(&tokens.keys, state_dir, error);
    if (code == 0)
        *result = xmemdup(&tokens, sizeof tokens);
    return code;
}

void tokens_close(struct tokens *tokens)
{
    if (tokens)
        token_keys_close(tokens->keys);
    free(tokens);
}

int tokens_check(struct tokens *tokens, struct error *error)
{
    return token_keys_check(tokens->keys, error);
}

int tokens_revoke(struct tokens *tokens, uint32_t uid, struct error *error)
{
    return token_keys_remove(tokens->keys, uid, error);
}

/* Returns the token to free(), or NULL if GnuTLS cannot compute the HMAC. */
static char *sign(const struct token_claims *claims, const struct token_key *key)
{
    AUTO_BUFFER struct buffer token = {0};
    buffer_printf(&token, TOKEN_PREFIX "%u.%c.%" PRIu64 ".", claims->uid, claims->read_only ? 'r' : 'w',
                  claims->expires_s);
    unsigned char mac[MAC_SIZE];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->bytes, sizeof key->bytes, token.data, token.size, mac) < 0)
        return NULL;
    for (size_t i = 0; i < MAC_SIZE; i++)
        buffer_printf(&token, "%02x", mac[i]);
    return buffer_take(&token);
}

int tokens_mint(struct tokens *tokens, const struct token_claims *claims, char **token, struct error *error)
{
    struct token_key key;
    int result = token_keys_find_or_make(tokens->keys, claims->uid, &key, error);
    if (result < 0)
        return result;
    *token = sign(claims, &key);
    return *token ? 0 : error_set(error, -EIO, "GnuTLS cannot compute HMAC-SHA256");
}

/* Parsing can be lenient, since a token is accepted only if it equals what sign() makes of its claims. */
static bool read_claims(const char *token, struct token_claims *claims)
{
    if (strncmp(token, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) != 0)
        return false;
    char *rest;
    claims->uid = (uint32_t)strtoul(token + strlen(TOKEN_PREFIX), &rest, 10);
    if (strlen(rest) < strlen(".r."))
        return false;
    claims->read_only = rest[1] == 'r';
    claims->expires_s = strtoull(rest + strlen(".r."), NULL, 10);
    return true;
}

int tokens_verify(struct tokens *tokens, const char *token, uint64_t now_s, struct token_claims *claims,
                  struct error *error)
{
    struct token_claims claimed;
    struct token_key key;
    int result = read_claims(token, &claimed) ? token_keys_find(tokens->keys, claimed.uid, &key) : -ENOENT;
    if (result < 0 && result != -ENOENT)
        return error_set(error, -EIO, "the daemon cannot read the key that would check the token: %s",
                         strerror(-result));
    AUTO_FREE char *genuine = result == 0 ? sign(&claimed, &key) : NULL;
    if (!genuine || strlen(genuine) != strlen(token) || gnutls_memcmp(genuine, token, strlen(token)) != 0)
        return error_set(error, -EKEYREJECTED,
                         "the token is not this daemon's, or was revoked; get a new one with 'st-spyctl open'");
    if (claimed.expires_s && now_s >= claimed.expires_s)
        return error_set(error, -EKEYREJECTED, "the token has expired; get a new one with 'st-spyctl open'");
    *claims = claimed;
    return 0;
}
