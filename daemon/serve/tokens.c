#include "daemon/serve/tokens.h"

#include "daemon/serve/folders.h"
#include "util/buffer.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define TOKEN_PREFIX "stspy1."

enum {
    KEY_SIZE = 32,
    MAC_SIZE = 32,
};

struct tokens {
    int folder_fd;
    pthread_mutex_t lock; /* so that two first tokens of one user get one key */
};

struct key {
    unsigned char bytes[KEY_SIZE];
};

int tokens_open(struct tokens **result, const char *state_dir, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/tokens", state_dir);
    int code = folder_make(state_dir, 0700);
    if (code == 0)
        code = folder_make(path, 0700);
    AUTO_CLOSE int fd = code < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        code = code < 0 ? code : -errno;
        return error_set(error, code, "cannot keep the tokens' keys in %s: %s; choose another folder with --state-dir",
                         path, strerror(-code));
    }
    if (status.st_uid != geteuid() || status.st_mode & 077)
        return error_set(error, -EPERM,
                         "other users could forge tokens with the keys in %s; remove that folder, which revokes them",
                         path);
    struct tokens *tokens = xcalloc(1, sizeof *tokens);
    tokens->folder_fd = take_fd(&fd);
    pthread_mutex_init(&tokens->lock, NULL);
    *result = tokens;
    return 0;
}

void tokens_close(struct tokens *tokens)
{
    if (!tokens)
        return;
    close(tokens->folder_fd);
    free(tokens);
}

static char *key_name(uint32_t uid)
{
    return xasprintf("%u.key", uid);
}

/* A key that a crash or a full disk cut short counts as absent. */
static int read_key(const struct tokens *tokens, uint32_t uid, struct key *key)
{
    AUTO_FREE char *name = key_name(uid);
    AUTO_CLOSE int fd = openat(tokens->folder_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, key->bytes, KEY_SIZE);
    return size < 0 ? -errno : size == KEY_SIZE ? 0 : -ENOENT;
}

static int make_key(const struct tokens *tokens, uint32_t uid, struct key *key)
{
    if (gnutls_rnd(GNUTLS_RND_KEY, key->bytes, KEY_SIZE) < 0)
        return -EIO;
    AUTO_FREE char *name = key_name(uid);
    AUTO_CLOSE int fd = openat(tokens->folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    ssize_t size = fd < 0 ? -1 : write(fd, key->bytes, KEY_SIZE);
    if (size < 0 || fsync(fd) < 0 || fsync(tokens->folder_fd) < 0)
        return -errno;
    return size == KEY_SIZE ? 0 : -ENOSPC;
}

/* Returns the token to free(), or NULL if GnuTLS cannot compute the HMAC. */
static char *sign(const struct token_claims *claims, const struct key *key)
{
    AUTO_BUFFER struct buffer token = {0};
    buffer_printf(&token, TOKEN_PREFIX "%u.%c.%" PRIu64 ".", claims->uid, claims->read_only ? 'r' : 'w',
                  claims->expires_s);
    unsigned char mac[MAC_SIZE];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->bytes, KEY_SIZE, token.data, token.size, mac) < 0)
        return NULL;
    for (size_t i = 0; i < MAC_SIZE; i++)
        buffer_printf(&token, "%02x", mac[i]);
    return buffer_take(&token);
}

int tokens_mint(struct tokens *tokens, const struct token_claims *claims, char **token, struct error *error)
{
    struct key key;
    pthread_mutex_lock(&tokens->lock);
    int result = read_key(tokens, claims->uid, &key);
    if (result == -ENOENT)
        result = make_key(tokens, claims->uid, &key);
    pthread_mutex_unlock(&tokens->lock);
    if (result < 0)
        return error_set(error, result, "the daemon cannot keep a key for tokens in its state folder: %s",
                         strerror(-result));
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
    struct key key;
    AUTO_FREE char *genuine = NULL;
    if (read_claims(token, &claimed) && read_key(tokens, claimed.uid, &key) == 0)
        genuine = sign(&claimed, &key);
    if (!genuine || strlen(genuine) != strlen(token) || gnutls_memcmp(genuine, token, strlen(token)) != 0)
        return error_set(error, -EKEYREJECTED,
                         "the token is not this daemon's, or was revoked; get a new one with 'st-spyctl open'");
    if (claimed.expires_s && now_s >= claimed.expires_s)
        return error_set(error, -EKEYREJECTED, "the token has expired; get a new one with 'st-spyctl open'");
    *claims = claimed;
    return 0;
}

int tokens_revoke(struct tokens *tokens, uint32_t uid, struct error *error)
{
    AUTO_FREE char *name = key_name(uid);
    if ((unlinkat(tokens->folder_fd, name, 0) == 0 || errno == ENOENT) && fsync(tokens->folder_fd) == 0)
        return 0;
    return error_set(error, -errno, "the daemon cannot remove your key from its state folder: %s", strerror(errno));
}
