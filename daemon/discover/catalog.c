#include "daemon/discover/catalog.h"

#include "daemon/discover/files.h"
#include "util/clock.h"
#include "util/map.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_PLAIN_FILES = 16384,
    MAX_UNUSED_BINARIES = 256,
};

/* Long enough that VMs which start one after another are parsed once. */
#define LINGER_NS (15 * NS_PER_S)

struct identity {
    u64 device, inode, size, modified_ns;
};

struct entry {
    struct identity identity;
    struct binary *binary;
    u64 used_ns;
};

struct catalog {
    struct spawner *spawner;
    pthread_mutex_t lock;
    ARRAY(struct entry) entries;
    struct map plain_files; /* hashes of identities: a false match would only hide a VM */
};

struct catalog *catalog_new(struct spawner *spawner)
{
    return xmemdup(&(struct catalog){.spawner = spawner, .lock = PTHREAD_MUTEX_INITIALIZER}, sizeof(struct catalog));
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    ARRAY_FOREACH (entry, &catalog->entries)
        binary_release(entry->binary);
    ARRAY_FREE(&catalog->entries);
    map_free(&catalog->plain_files);
    free(catalog);
}

bool mapped_file_is_vdso(const struct mapped_file *file)
{
    return strcmp(file->path, "[vdso]") == 0;
}

/* A link to the very file that is mapped, though it be deleted, replaced or in another mount namespace. */
struct link {
    char path[64];
};

static struct link link_to(const struct mapped_file *file)
{
    struct link link;
    snprintf(link.path, sizeof link.path, "map_files/%llx-%llx", file->start, file->end);
    return link;
}

static int identify(int folder, const char *path, struct identity *identity)
{
    struct stat file;
    if (fstatat(folder, path, &file, AT_EMPTY_PATH) != 0)
        return -errno;
    *identity = (struct identity){file.st_dev, file.st_ino, file.st_size,
                                  file.st_mtim.tv_sec * NS_PER_S + file.st_mtim.tv_nsec};
    return 0;
}

/* Holds the entry's binary. Without an entry, `offered` becomes one, and may be NULL. */
static struct binary *find_or_add(struct catalog *catalog, const struct identity *identity, struct binary *offered)
{
    struct entry *found = NULL;
    pthread_mutex_lock(&catalog->lock);
    ARRAY_FOREACH (entry, &catalog->entries) {
        if (memcmp(&entry->identity, identity, sizeof *identity) == 0)
            found = entry;
    }
    if (!found && offered) {
        ARRAY_PUSH(&catalog->entries, (struct entry){*identity, binary_hold(offered), 0});
        found = &catalog->entries.items[catalog->entries.count - 1];
    }
    if (found)
        found->used_ns = monotonic_ns();
    struct binary *binary = found ? binary_hold(found->binary) : NULL;
    pthread_mutex_unlock(&catalog->lock);
    binary_release(offered);
    return binary;
}

/* Opens the file and reads its facts. One that a parser fails on has none, and is no VM. */
static int inspect(struct catalog *catalog, const struct task *process, const struct mapped_file *file,
                   struct identity *identity, struct elf_facts *facts)
{
    bool is_vdso = mapped_file_is_vdso(file);
    AUTO_CLOSE int fd = is_vdso ? open_vdso() : open_regular_file(process->folder, link_to(file).path);
    int status = fd < 0 ? fd : is_vdso ? 0 : identify(fd, "", identity);
    if (status < 0)
        return status;
    status = binary_read_facts(catalog->spawner, fd, -1, facts);
    if (status == -EPIPE || status == -ETIMEDOUT || status == -EPROTO)
        log_warning("cannot read %s, which pid %u maps: it is malformed, or too large", file->path, process->pid);
    else if (status < 0)
        return status;
    return take_fd(&fd);
}

static struct binary *add_binary(struct catalog *catalog, const struct task *process, const struct mapped_file *file,
                                 const struct identity *identity, int fd, struct elf_facts *facts)
{
    int debug_fd = find_debug_file(catalog->spawner, process, fd, file->path, facts);
    return find_or_add(catalog, identity, binary_new(catalog->spawner, fd, debug_fd, file->path, facts));
}

static bool is_known_plain(struct catalog *catalog, const struct identity *identity)
{
    pthread_mutex_lock(&catalog->lock);
    bool is_plain = map_get(&catalog->plain_files, hash_bytes(0, identity, sizeof *identity));
    pthread_mutex_unlock(&catalog->lock);
    return is_plain;
}

static void remember_plain(struct catalog *catalog, const struct identity *identity)
{
    pthread_mutex_lock(&catalog->lock);
    if (catalog->plain_files.count >= MAX_PLAIN_FILES)
        map_free(&catalog->plain_files);
    map_put(&catalog->plain_files, hash_bytes(0, identity, sizeof *identity), true);
    pthread_mutex_unlock(&catalog->lock);
}

int catalog_is_vm(struct catalog *catalog, const struct task *process, const struct mapped_file *file)
{
    struct identity identity = {0};
    if (file->path[0] != '/')
        return false;
    int status = identify(process->folder, link_to(file).path, &identity);
    if (status < 0 || is_known_plain(catalog, &identity))
        return status;

    struct binary *binary = find_or_add(catalog, &identity, NULL);
    if (!binary) {
        AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
        AUTO_CLOSE int fd = inspect(catalog, process, file, &identity, facts);
        if (fd < 0)
            return fd;
        if (cog_build_is_vm(&facts->build))
            binary = add_binary(catalog, process, file, &identity, take_fd(&fd), facts);
    }
    bool is_vm = binary && binary->vm_facts;
    binary_release(binary);
    if (!is_vm)
        remember_plain(catalog, &identity);
    return is_vm;
}

/* The vDSO is no file, and has the identity of zeros. */
static bool identify_mapped(const struct task *process, const struct mapped_file *file, struct identity *identity)
{
    *identity = (struct identity){0};
    return mapped_file_is_vdso(file) ||
           (file->path[0] == '/' && identify(process->folder, link_to(file).path, identity) == 0);
}

struct binary *catalog_known_binary(struct catalog *catalog, const struct task *process, const struct mapped_file *file)
{
    struct identity identity;
    return identify_mapped(process, file, &identity) ? find_or_add(catalog, &identity, NULL) : NULL;
}

struct binary *catalog_binary(struct catalog *catalog, const struct task *process, const struct mapped_file *file)
{
    struct identity identity;
    if (!identify_mapped(process, file, &identity))
        return NULL;
    struct binary *binary = find_or_add(catalog, &identity, NULL);
    if (binary)
        return binary;
    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    int fd = inspect(catalog, process, file, &identity, facts);
    return fd < 0 ? NULL : add_binary(catalog, process, file, &identity, fd, facts);
}

bool catalog_expire(struct catalog *catalog)
{
    ARRAY(struct binary *) expired = {0};
    u64 now_ns = monotonic_ns();
    size_t unused = 0;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = catalog->entries.count; i-- > 0;) {
        struct entry *entry = &catalog->entries.items[i];
        if (entry->binary->references > 1) {
            entry->used_ns = now_ns;
            continue;
        }
        /* Whoever gives a stripped VM its debug file expects the next run to find it. */
        bool lacks_symbols = entry->binary->vm_facts && !entry->binary->has_dwarf &&
                             !cog_build_can_walk(&entry->binary->vm_facts->build, NULL, 0);
        if (lacks_symbols || now_ns > entry->used_ns + LINGER_NS || ++unused > MAX_UNUSED_BINARIES) {
            ARRAY_PUSH(&expired, entry->binary);
            ARRAY_REMOVE(&catalog->entries, i);
        }
    }
    bool has_more = catalog->entries.count > 0;
    pthread_mutex_unlock(&catalog->lock);
    ARRAY_FOREACH (binary, &expired)
        binary_release(*binary);
    ARRAY_FREE(&expired);
    return has_more;
}
