#include "daemon/discover/catalog.h"

#include "daemon/discover/files.h"
#include "daemon/discover/sighting.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

enum {
    MAX_REJECTED_FILES = 16384
};

/* Long enough that VMs which start one after another are parsed once. */
#define LINGER_NS (15 * NS_PER_S)
#define FOR_GOOD UINT64_MAX

struct key {
    struct binary_source source;
    u64 payer, is_private;
    u64 base;         /* with a debug file, the hash of the path of the code */
    const char *path; /* of the file that was added last. It comes last, since it is compared as text. */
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
    /* Hashes that stand for files which are no VM or are the debug file of something else, with FOR_GOOD; and for those
     * that a parser failed on, with the end of their rest. A false match would only hide a file. */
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

static struct key key_of(const struct task *task, const struct mapped_file *file, const struct sighting *seen)
{
    return (struct key){.source.file = seen->identity, .payer = task->users.payer, .path = file->path};
}

bool catalog_is_file_of(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                        const struct binary *binary)
{
    struct sighting seen;
    return sighting_look(catalog->spawner, task, file, &seen) == 0 &&
           is_same_inode(&seen.identity, &binary->source.file);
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

/* The held binary without debug files, or NULL. */
static struct binary *find_bare(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                                const struct sighting *seen)
{
    struct key key = key_of(task, file, seen);
    return find_or_add(catalog, &key, NULL);
}

/* Returns the time until which the file is not to be parsed, or 0. */
static u64 rejected_until(struct catalog *catalog, u64 hash)
{
    pthread_mutex_lock(&catalog->lock);
    u64 until_ns = map_get(&catalog->rejected, hash);
    pthread_mutex_unlock(&catalog->lock);
    return until_ns;
}

static void reject(struct catalog *catalog, u64 hash, u64 until_ns)
{
    pthread_mutex_lock(&catalog->lock);
    if (catalog->rejected.count >= MAX_REJECTED_FILES)
        map_free(&catalog->rejected);
    map_put(&catalog->rejected, hash, until_ns);
    pthread_mutex_unlock(&catalog->lock);
}

/* A user can make a parser fail, so a failure holds the file back from that user alone. */
static int read_facts(struct catalog *catalog, const struct key *key, u64 stamp, struct parser_files files,
                      struct elf_facts *facts)
{
    u64 attempt = hash_word(hash_word(stamp, key->payer), key->source.file.inode), rest_ns = 0;
    if (monotonic_ns() < rejected_until(catalog, attempt))
        return -ENOEXEC;
    if (!account_has_room(account_of(catalog->accounts, key->payer), RESOURCE_DESCRIPTORS))
        return -EDQUOT;
    int status = binary_read_facts(catalog->spawner, files, facts, &rest_ns);
    if (status < 0)
        log_debug("cannot read %s: %s", key->path, strerror(-status));
    if (status == -ENOEXEC)
        reject(catalog, attempt, monotonic_ns() + rest_ns);
    return status;
}

/* Sets `*binary` to a held one, which has its own copies of the descriptors. */
static int add_binary(struct catalog *catalog, const struct key *key, struct parser_files files, const char *path,
                      const struct elf_facts *facts, struct binary **binary)
{
    int *fds[] = {&files.fd, &files.debug_fd, &files.shared_fd, &files.reader.user_namespace};
    bool is_whole = true;
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        is_whole &= *fds[i] < 0 || (*fds[i] = fcntl(*fds[i], F_DUPFD_CLOEXEC, 0)) >= 0;
    struct binary *made = binary_new(catalog->spawner, account_of(catalog->accounts, key->payer), files, path, facts);
    made->raw_path = xstrdup(key->path);
    made->source = key->source;
    made->has_private_debug_file = key->is_private;
    if (!is_whole) {
        binary_release(made);
        return -EMFILE;
    }
    *binary = find_or_add(catalog, key, made);
    return 0;
}

/* Sets `*binary` to a held one without debug files; with `only_vm`, only for a VM. */
static int parse(struct catalog *catalog, const struct task *task, const struct mapped_file *file, bool only_vm,
                 struct sighting *seen, struct binary **binary)
{
    /* The process may have mapped another file there since it was looked at. */
    AUTO_CLOSE int fd = sighting_open(catalog->spawner, task, file, seen);
    AUTO_CLOSE __attribute__((unused)) int user_namespace = seen->reader.user_namespace;
    struct key key = key_of(task, file, seen);
    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    struct parser_files files = {fd, -1, -1, seen->reader};
    int status = fd < 0 ? fd : read_facts(catalog, &key, seen->stamp, files, facts);
    if (status < 0 || (only_vm && !cog_build_is_vm(&facts->build)))
        return status;
    return add_binary(catalog, &key, files, file->path, facts, binary);
}

int catalog_kind(struct catalog *catalog, const struct task *task, const struct mapped_file *file)
{
    struct sighting seen;
    if (file->path[0] == '[' || !file->path[0])
        return FILE_PLAIN;
    int status = sighting_look(catalog->spawner, task, file, &seen);
    if (status < 0)
        return status == -EINVAL ? FILE_PLAIN_FOR_USER : status;

    /* A file server's user decides all that its files show, the ctime too, so what is found there holds for them alone.
     */
    if (!seen.reader.is_set && rejected_until(catalog, seen.stamp) == FOR_GOOD)
        return FILE_PLAIN;
    if (rejected_until(catalog, hash_word(seen.stamp, task->users.payer)) == FOR_GOOD)
        return FILE_PLAIN_FOR_USER;

    struct binary *binary = find_bare(catalog, task, file, &seen);
    status = binary ? 0 : parse(catalog, task, file, true, &seen, &binary);
    bool is_vm = binary && binary->vm_facts, is_for_user = seen.reader.is_set || (binary && binary->reader.is_set);
    binary_release(binary);
    if (is_vm || (status < 0 && status != -EINVAL))
        return is_vm ? FILE_VM : status;
    reject(catalog, is_for_user ? hash_word(seen.stamp, task->users.payer) : seen.stamp, FOR_GOOD);
    return is_for_user ? FILE_PLAIN_FOR_USER : FILE_PLAIN;
}

/* The search for one more file for `base`: its debug file, or that of its shared DWARF. */
struct debug_search {
    struct catalog *catalog;
    const struct task *task;
    struct binary *base, *found;
    int status;
};

static bool try_debug_file(void *context, int candidate, const char *path, bool is_private)
{
    struct debug_search *search = context;
    struct catalog *catalog = search->catalog;
    const struct binary *base = search->base;
    AUTO_CLOSE int fd = candidate;
    struct stat file;
    if (fstat(fd, &file) != 0)
        return false;
    struct key key = {base->source, search->task->users.payer, is_private || base->has_private_debug_file,
                      hash_text(0, base->path), path};
    struct parser_files files = binary_files(base);
    *(base->has_dwarf ? &files.shared_fd : &files.debug_fd) = fd;
    u64 stamp = file_identify(&file, base->has_dwarf ? &key.source.shared_file : &key.source.debug_file);
    stamp = hash_word(hash_of(&key), stamp);
    if (rejected_until(catalog, stamp) == FOR_GOOD)
        return false;

    search->found = find_or_add(catalog, &key, NULL);
    if (!search->found) {
        AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
        int status = read_facts(catalog, &key, stamp, files, facts);
        if (status == 0 && (base->has_dwarf ? facts->has_shared_file : facts->has_debug_file))
            status = add_binary(catalog, &key, files, base->path, facts, &search->found);
        else if (status == 0)
            reject(catalog, stamp, FOR_GOOD);
        search->status = status ?: search->status;
    }
    return search->found != NULL;
}

int catalog_add_debug_files(struct catalog *catalog, const struct task *task, struct binary **binary)
{
    while (binary_lacks_debug_file(*binary)) {
        struct debug_search search = {.catalog = catalog, .task = task, .base = *binary};
        const struct debug_names *names =
            search.base->has_dwarf ? &search.base->shared_names : &search.base->debug_names;
        int shortage = visit_debug_files(task, (struct wanted_file){search.base, names, search.base->raw_path},
                                         try_debug_file, &search);
        if (!search.found)
            return search.status ?: shortage;
        binary_release(*binary);
        *binary = search.found;
    }
    return 0;
}

int catalog_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                   struct binary **binary)
{
    struct sighting seen;
    int status = sighting_look(catalog->spawner, task, file, &seen);
    *binary = status < 0 ? NULL : find_bare(catalog, task, file, &seen);
    if (status == 0 && !*binary)
        status = parse(catalog, task, file, false, &seen, binary);
    return *binary ? catalog_add_debug_files(catalog, task, binary) : status;
}

struct binary *catalog_known_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file)
{
    struct sighting seen;
    return sighting_look(catalog->spawner, task, file, &seen) < 0 ? NULL : find_bare(catalog, task, file, &seen);
}

void catalog_describe_failure(struct catalog *catalog, int status, const char *path, struct error *error)
{
    AUTO_FREE char *name = text_clean(path ?: "its files in /proc");
    if (status == -EHOSTDOWN && spawner_check(catalog->spawner, error) < 0)
        return;
    if (status == -EMFILE || status == -ENFILE)
        error_set(error, status, "the %s has run out of open files", status == -EMFILE ? "daemon" : "host");
    else if (status == -EDQUOT)
        error_set(error, status, SHARE_OF_FILES_IS_USED);
    else if (status == -ENOEXEC)
        error_set(error, status,
                  "the ELF parser failed on %.200s: it was killed or ran out of time, or the file is malformed, too "
                  "large, or on a mount that does not answer",
                  name);
    else if (status == -EHOSTDOWN || status == -EPIPE || status == -ETIMEDOUT)
        error_set(error, status, "the ELF parser gave no answer for %.200s, whose mount may be stuck", name);
    else
        error_set(error, status, "the daemon cannot read %.200s: %s", name, strerror(-status));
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
