/* A key is a file, and removing it, or the folder of keys, revokes its tokens. The first keys are also held open, so
 * that they can be written again when the whole state folder is deleted. */
#include "daemon/host/token_keys.h"

#include "daemon/host/state_folder.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#define KEYS "tokens"
#define DELETION_NS NS_PER_S /* the longest that deleting the folder with its keys is taken to last */

enum {
    MAX_HELD_KEYS = 64 /* and root's. One user can command thousands of uids, and each key takes a descriptor. */
};

struct token_keys {
    pthread_mutex_t lock;
    struct state_folder state;
    int folder_fd;
    struct map fd_by_uid; /* descriptors + 1 */
};

static char *key_name(uint32_t uid)
{
    return xasprintf("%u.key", uid);
}

static int held_fd(const struct token_keys *keys, uint32_t uid)
{
    return (int)map_get(&keys->fd_by_uid, uid) - 1;
}

/* With -1, the user's key is forgotten. */
static void hold(struct token_keys *keys, uint32_t uid, int fd)
{
    int replaced = held_fd(keys, uid);
    map_put(&keys->fd_by_uid, uid, fd + 1);
    close_at_scope_end(&replaced);
}

static int hold_file(struct token_keys *keys, uint32_t uid)
{
    AUTO_FREE char *name = key_name(uid);
    if (file_is_at(held_fd(keys, uid), keys->folder_fd, name))
        return 0;
    int fd = openat(keys->folder_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC), result = fd < 0 ? -errno : 0;
    hold(keys, uid, fd);
    return result;
}

static void let_go_if_too_many(struct token_keys *keys, uint32_t uid)
{
    if (uid != 0 && keys->fd_by_uid.count > MAX_HELD_KEYS + (held_fd(keys, 0) >= 0))
        hold(keys, uid, -1);
}

static void forget_all(struct token_keys *keys)
{
    MAP_FOREACH (entry, &keys->fd_by_uid)
        close((int)entry->value - 1);
    map_free(&keys->fd_by_uid);
}

/* Takes over the folder of keys, and holds the keys in it. */
static void use_folder(struct token_keys *keys, int folder_fd)
{
    forget_all(keys);
    close_at_scope_end(&keys->folder_fd);
    keys->folder_fd = folder_fd;
    struct dirent **entries = NULL;
    for (int i = scandirat(folder_fd, ".", &entries, NULL, NULL); i-- > 0; free(entries[i])) {
        uint32_t uid = strtoul(entries[i]->d_name, NULL, 10);
        hold_file(keys, uid);
        let_go_if_too_many(keys, uid);
    }
    free(entries);
}

/* A key that a crash or a full disk cut short counts as absent. */
static int read_key(int fd, struct token_key *key)
{
    ssize_t size = fd < 0 ? 0 : pread(fd, key->bytes, sizeof key->bytes, 0);
    return size < 0 ? -errno : size == sizeof key->bytes ? 0 : -ENOENT;
}

static int write_key(int folder_fd, uint32_t uid, const struct token_key *key)
{
    AUTO_FREE char *name = key_name(uid);
    AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    ssize_t size = fd < 0 ? -1 : write(fd, key->bytes, sizeof key->bytes);
    if (size < 0 || fsync(fd) < 0 || fsync(folder_fd) < 0)
        return -errno;
    return size == sizeof key->bytes ? 0 : -ENOSPC;
}

static int fail_to_keep(const char *state_dir, int code, struct error *error)
{
    return error_set(error, code, "cannot keep the tokens' keys in %s/" KEYS ": %s; check that folder and its disk",
                     state_dir, strerror(-code));
}

/* Returns a descriptor of the folder of keys, which it makes if need be. */
static int open_folder(int state_fd, const char *state_dir, struct error *error)
{
    AUTO_CLOSE int fd = mkdirat(state_fd, KEYS, 0700) < 0 && errno != EEXIST
                            ? -1
                            : openat(state_fd, KEYS, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_to_keep(state_dir, -errno, error);
    if (status.st_uid != geteuid() || status.st_mode & 077)
        return error_set(error, -EPERM,
                         "other users could forge tokens with the keys in %s/" KEYS
                         "; remove that folder, which revokes them",
                         state_dir);
    return take_fd(&fd);
}

static uint64_t change_time_ns(const struct stat *status)
{
    return (uint64_t)status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
}

/* Root may have removed a key to revoke it, unnoticed, some time before the state folder went. A deleted file's time of
 * change is that of its deletion. */
static bool went_with_state_folder(const struct token_keys *keys, int fd)
{
    struct stat key, folder;
    return fstat(fd, &key) == 0 && fstat(keys->state.fd, &folder) == 0 &&
           (key.st_nlink || (change_time_ns(&key) + DELETION_NS >= change_time_ns(&folder) &&
                             change_time_ns(&key) <= change_time_ns(&folder)));
}

static int write_held_keys(const struct token_keys *keys, int folder_fd)
{
    MAP_FOREACH (entry, &keys->fd_by_uid) {
        struct token_key key;
        int fd = (int)entry->value - 1;
        int result =
            went_with_state_folder(keys, fd) && read_key(fd, &key) == 0 ? write_key(folder_fd, entry->key, &key) : 0;
        if (result < 0)
            return result;
    }
    return 0;
}

static int put_back(struct token_keys *keys, struct error *error)
{
    AUTO_CLOSE int state_fd = state_folder_make_again(&keys->state, error);
    AUTO_CLOSE int fd = state_fd < 0 ? state_fd : open_folder(state_fd, keys->state.path, error);
    if (fd < 0)
        return fd;
    int result = write_held_keys(keys, fd);
    if (result < 0)
        return fail_to_keep(keys->state.path, result, error);
    close(keys->state.fd);
    keys->state.fd = take_fd(&state_fd);
    use_folder(keys, take_fd(&fd));
    log_warning("%s was removed, and the tokens' keys have been written again", keys->state.path);
    return 0;
}

static int mend(struct token_keys *keys, struct error *error)
{
    if (state_folder_is_gone(&keys->state))
        return put_back(keys, error);
    if (file_is_at(keys->folder_fd, keys->state.fd, KEYS))
        return 0;
    forget_all(keys);
    int fd = open_folder(keys->state.fd, keys->state.path, error);
    if (fd >= 0)
        use_folder(keys, fd);
    return fd < 0 ? fd : 0;
}

int token_keys_open(struct token_keys **result, const char *state_dir, struct error *error)
{
    struct token_keys *keys = xcalloc(1, sizeof *keys);
    pthread_mutex_init(&keys->lock, NULL);
    keys->folder_fd = -1;
    int code = state_folder_open(&keys->state, state_dir);
    if (code < 0)
        error_set(error, code, "cannot keep the tokens' keys in %s: %s; choose another folder with --state-dir",
                  state_dir, strerror(-code));
    if (code < 0 || (code = mend(keys, error)) < 0) {
        token_keys_close(keys);
        return code;
    }
    *result = keys;
    return 0;
}

void token_keys_close(struct token_keys *keys)
{
    if (!keys)
        return;
    if (keys->fd_by_uid.count)
        mend(keys, NULL);
    forget_all(keys);
    close_at_scope_end(&keys->folder_fd);
    state_folder_close(&keys->state);
    free(keys);
}

int token_keys_check(struct token_keys *keys, struct error *error)
{
    pthread_mutex_lock(&keys->lock);
    int result = mend(keys, error);
    if (result == 0 && faccessat(keys->folder_fd, ".", W_OK, AT_EACCESS) < 0)
        result = fail_to_keep(keys->state.path, -errno, error);
    pthread_mutex_unlock(&keys->lock);
    return result;
}

/* Call it with the lock. While the state folder cannot be put back, the keys that went with it stay valid. */
static int find_key(struct token_keys *keys, uint32_t uid, bool is_in_place, struct token_key *key)
{
    int result = is_in_place ? hold_file(keys, uid) : went_with_state_folder(keys, held_fd(keys, uid)) ? 0 : -ENOENT;
    return result < 0 ? result : read_key(held_fd(keys, uid), key);
}

int token_keys_find(struct token_keys *keys, uint32_t uid, struct token_key *key)
{
    pthread_mutex_lock(&keys->lock);
    int result = find_key(keys, uid, mend(keys, NULL) == 0, key);
    let_go_if_too_many(keys, uid);
    pthread_mutex_unlock(&keys->lock);
    return result;
}

static int make_key(struct token_keys *keys, uint32_t uid, struct token_key *key)
{
    if (getrandom(key->bytes, sizeof key->bytes, 0) != sizeof key->bytes)
        return -EIO;
    return write_key(keys->folder_fd, uid, key) ?: hold_file(keys, uid);
}

int token_keys_find_or_make(struct token_keys *keys, uint32_t uid, struct token_key *key, struct error *error)
{
    pthread_mutex_lock(&keys->lock);
    int trouble = mend(keys, error);
    int result = find_key(keys, uid, !trouble, key);
    if (result == -ENOENT && !trouble)
        result = make_key(keys, uid, key);
    let_go_if_too_many(keys, uid);
    if (result < 0)
        result = trouble ?: fail_to_keep(keys->state.path, result, error);
    pthread_mutex_unlock(&keys->lock);
    return result;
}

int token_keys_remove(struct token_keys *keys, uint32_t uid, struct error *error)
{
    AUTO_FREE char *name = key_name(uid);
    pthread_mutex_lock(&keys->lock);
    mend(keys, NULL);
    hold(keys, uid, -1);
    bool is_gone = (unlinkat(keys->folder_fd, name, 0) == 0 || errno == ENOENT) && fsync(keys->folder_fd) == 0;
    int result = is_gone ? 0 : -errno;
    pthread_mutex_unlock(&keys->lock);
    if (result < 0)
        return error_set(error, result, "the daemon cannot remove your key from its state folder: %s",
                         strerror(-result));
    return 0;
}
