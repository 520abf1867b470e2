#include "daemon/discover/catalog.h"

#include "daemon/discover/files.h"
#include "util/clock.h"
#include "util/map.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

enum {
    MAX_REJECTED_FILES = 16384
};

/* Long enough that VMs which start one after another are parsed once. */
#define LINGER_NS (15 * NS_PER_S)

struct key {
    struct binary_source source;
    u64 payer, is_private;
    const char *path; /* last, since it is compared as text */
};

struct entry {
    struct job closing; /* first, so that free_entry() can cast it */
    struct key key;
    struct binary *binary;
    u64 used_ns;
};

struct catalog {
    struct spawner *spawner;
    struct accounts *accounts;
    pthread_mutex_t lock;
    struct map entries; /* by the hash of their key */
    /* Hashes that stand for files which are no VM, cannot be parsed, or are the debug file of something else. A false
     * match would only hide a file. */
    struct map rejected;
};

struct catalog *catalog_new(struct spawner *spawner, struct accounts *accounts)
{
    return xmemdup(&(struct catalog){.spawner = spawner, .accounts = accounts, .lock = PTHREAD_MUTEX_INITIALIZER},
                   sizeof(struct catalog));
}

static void free_entry(struct job *closing)
{
    struct entry *entry = (struct entry *)closing;
    binary_release(entry->binary);
    free((char *)entry->key.path);
    free(entry);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    MAP_FOREACH (entry, &catalog->entries)
        free_entry(entry->pointer);
    map_free(&catalog->entries);
    map_free(&catalog->rejected);
    free(catalog);
}

static u64 ns_of(struct timespec time)
{
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Sets `*stamp`, if given, to a hash that identifies the file even when it is not held open. A user can forge another
 * file's device, inode, size and mtime, but not its ctime, so the hash includes that. */
static int identify(int fd, struct file_identity *identity, u64 *stamp)
{
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return -errno;
    *identity = (struct file_identity){file.st_dev, file.st_ino, file.st_size, ns_of(file.st_mtim)};
    if (stamp)
        *stamp = hash_bytes(ns_of(file.st_ctim), identity, sizeof *identity);
    return 0;
}

/* The vDSO is no file, and has the identity of zeros. */
static int key_of(const struct task *task, const struct mapped_file *file, struct key *key, u64 *stamp)
{
    *key = (struct key){.payer = task->users.payer, .path = file->path};
    if (mapped_file_is_vdso(file))
        return 0;
    if (file->path[0] != '/')
        return -ENOENT;
    AUTO_CLOSE int located = mapped_file_locate(file, task);
    return identify(located, &key->source.file, stamp);
}

bool mapped_file_is(const struct task *task, const struct mapped_file *file, const struct binary *binary)
{
    struct key key;
    return key_of(task, file, &key, NULL) == 0 && key.source.file.device == binary->source.file.device &&
           key.source.file.inode == binary->source.file.inode;
}

static u64 hash_of(const struct key *key)
{
    return hash_text(hash_bytes(0, key, offsetof(struct key, path)), key->path);
}

static bool is_same(const struct key *a, const struct key *b)
{
    return memcmp(a, b, offsetof(struct key, path)) == 0 && strcmp(a->path, b->path) == 0;
}

/* Returns the key's binary, held. If the key has no entry, `offered` becomes it, or the result is NULL if that is NULL.
 * Takes over the caller's hold on `offered`. */
static struct binary *find_or_add(struct catalog *catalog, const struct key *key, struct binary *offered)
{
    u64 place = hash_of(key);
    struct entry *found;
    pthread_mutex_lock(&catalog->lock);
    while ((found = map_get_pointer(&catalog->entries, place)) && !is_same(&found->key, key))
        place++;
    if (!found && offered) {
        found = xmemdup(&(struct entry){.key = *key, .binary = binary_hold(offered)}, sizeof *found);
        found->key.path = xstrdup(key->path);
        map_put_pointer(&catalog->entries, place, found);
    }
    if (found)
        found->used_ns = monotonic_ns();
    struct binary *binary = found ? binary_hold(found->binary) : NULL;
    pthread_mutex_unlock(&catalog->lock);
    binary_release(offered);
    return binary;
}

/* Takes both descriptors. */
static struct binary *add_binary(struct catalog *catalog, const struct key *key, int fd, int debug_fd,
                                 const struct elf_facts *facts)
{
    struct binary *binary =
        binary_new(catalog->spawner, account_of(catalog->accounts, key->payer), fd, debug_fd, key->path, facts);
    binary->source = key->source;
    binary->has_private_debug_file = key->is_private;
    return find_or_add(catalog, key, binary);
}

static bool is_rejected(struct catalog *catalog, u64 hash)
{
    pthread_mutex_lock(&catalog->lock);
    bool is_known = map_get(&catalog->rejected, hash);
    pthread_mutex_unlock(&catalog->lock);
    return is_known;
}

static void reject(struct catalog *catalog, u64 hash)
{
    pthread_mutex_lock(&catalog->lock);
    if (catalog->rejected.count >= MAX_REJECTED_FILES)
        map_free(&catalog->rejected);
    map_put(&catalog->rejected, hash, true);
    pthread_mutex_unlock(&catalog->lock);
}

/* Opens the file and reads its facts. Returns the descriptor, or a negative errno. If the parser fails on the file, the
 * descriptor is still returned, with `*has_failed` set and the facts zeroed. */
static int parse(struct catalog *catalog, const struct task *task, const struct mapped_file *file, struct key *key,
                 u64 *stamp, struct elf_facts *facts, bool *has_failed)
{
    if (!account_has_room(account_of(catalog->accounts, key->payer), RESOURCE_DESCRIPTORS))
        return -EMFILE;
    bool is_vdso = mapped_file_is_vdso(file);
    AUTO_CLOSE int fd = is_vdso ? open_vdso() : reopen_if_regular(mapped_file_locate(file, task));
    /* The process may have mapped another file there since it was identified. */
    int status = fd < 0 ? fd : is_vdso ? 0 : identify(fd, &key->source.file, stamp);
    if (status < 0)
        return status;

    status = binary_read_facts(catalog->spawner, fd, -1, facts);
    *has_failed = status == -EPIPE || status == -ETIMEDOUT || status == -EPROTO;
    if (*has_failed)
        log_warning("cannot read %s, which pid %u maps: it is malformed, or too large", file->path, task->pid);
    return status < 0 && !*has_failed ? status : take_fd(&fd);
}

int catalog_is_vm(struct catalog *catalog, const struct task *task, const struct mapped_file *file)
{
    struct key key;
    u64 stamp = 0;
    if (file->path[0] != '/')
        return file->path[0] == '[' || !file->path[0] ? false : -ENOEXEC;
    int status = key_of(task, file, &key, &stamp);
    if (status < 0 || is_rejected(catalog, stamp))
        return status;
    /* A user can make a parser time out, so a parser's failure hides the file from that user alone. */
    if (is_rejected(catalog, hash_word(stamp, key.payer)))
        return -ENOEXEC;

    struct binary *known = find_or_add(catalog, &key, NULL);
    bool is_vm = known && known->vm_facts, has_failed;
    binary_release(known);
    if (is_vm)
        return true;

    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    AUTO_CLOSE int fd = parse(catalog, task, file, &key, &stamp, facts, &has_failed);
    if (fd < 0)
        return fd;
    if (cog_build_is_vm(&facts->build)) {
        binary_release(add_binary(catalog, &key, take_fd(&fd), -1, facts));
        return true;
    }
    reject(catalog, has_failed ? hash_word(stamp, key.payer) : stamp);
    return has_failed ? -ENOEXEC : false;
}

struct debug_search {
    struct catalog *catalog;
    struct key key;
    struct binary *bare, *found; /* without a debug file, and with one */
};

static bool try_debug_file(void *context, int candidate, bool is_private)
{
    struct debug_search *search = context;
    AUTO_CLOSE int debug_fd = candidate;
    u64 stamp = 0;
    search->key.is_private = is_private;
    if (identify(debug_fd, &search->key.source.debug_file, &stamp) < 0)
        return false;
    u64 pair = hash_word(hash_of(&search->key), stamp);
    if (is_rejected(search->catalog, pair))
        return false;
    search->found = find_or_add(search->catalog, &search->key, NULL);
    if (search->found)
        return true;

    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    AUTO_CLOSE int fd = fcntl(search->bare->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || binary_read_facts(search->catalog->spawner, fd, debug_fd, facts) < 0)
        return false;
    if (facts->has_debug_file)
        search->found = add_binary(search->catalog, &search->key, take_fd(&fd), take_fd(&debug_fd), facts);
    else
        reject(search->catalog, pair);
    return search->found != NULL;
}

struct binary *catalog_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file)
{
    struct debug_search search = {.catalog = catalog};
    if (key_of(task, file, &search.key, NULL) < 0)
        return NULL;
    search.bare = find_or_add(catalog, &search.key, NULL);
    if (!search.bare) {
        AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
        bool has_failed;
        int fd = parse(catalog, task, file, &search.key, NULL, facts, &has_failed);
        search.bare = fd < 0 ? NULL : add_binary(catalog, &search.key, fd, -1, facts);
    }

    if (search.bare && !search.bare->has_dwarf)
        visit_debug_files(task, search.bare, file->path, try_debug_file, &search);
    if (!search.found)
        return search.bare;
    binary_release(search.bare);
    return search.found;
}

struct binary *catalog_known_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file)
{
    struct key key;
    return key_of(task, file, &key, NULL) < 0 ? NULL : find_or_add(catalog, &key, NULL);
}

void catalog_expire(struct catalog *catalog, struct jobs *jobs)
{
    ARRAY(struct map_entry) expired = {0};
    u64 now_ns = monotonic_ns();

    pthread_mutex_lock(&catalog->lock);
    MAP_FOREACH (place, &catalog->entries) {
        struct entry *entry = place->pointer;
        if (entry->binary->references > 1)
            entry->used_ns = now_ns;
        else if (now_ns > entry->used_ns + LINGER_NS)
            ARRAY_PUSH(&expired, *place);
    }
    ARRAY_FOREACH (place, &expired)
        map_put_pointer(&catalog->entries, place->key, NULL);
    pthread_mutex_unlock(&catalog->lock);

    ARRAY_FOREACH (place, &expired) {
        struct entry *entry = place->pointer;
        entry->closing = (struct job){.run = free_entry, .account = entry->binary->descriptors.account};
        jobs_submit(jobs, &entry->closing);
    }
    ARRAY_FREE(&expired);
}
