#include "daemon/discover/files.h"

#include "daemon/symbolize/binary.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DEBUG_ROOT "/usr/lib/debug"

static int reopen_if_regular(int handle)
{
    AUTO_CLOSE int owned = handle;
    struct stat file;
    if (owned < 0 || fstat(owned, &file) != 0)
        return -errno;
    if (!S_ISREG(file.st_mode))
        return -EINVAL;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", owned);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

int open_regular_file(int folder, const char *path)
{
    return reopen_if_regular(openat(folder, path, O_PATH | O_CLOEXEC));
}

/* No link leads out of `root`. */
static int open_below(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return reopen_if_regular((int)syscall(SYS_openat2, root, path, &how, sizeof how));
}

static int take_if_it_belongs(struct spawner *spawner, int fd, int candidate, struct elf_facts *facts)
{
    AUTO_CLOSE int debug_fd = candidate;
    AUTO_FREE struct elf_facts *renewed = debug_fd >= 0 ? xcalloc(1, sizeof *renewed) : NULL;
    if (!renewed || binary_read_facts(spawner, fd, debug_fd, renewed) < 0 || !renewed->has_debug_file)
        return -1;
    *facts = *renewed;
    return take_fd(&debug_fd);
}

int find_debug_file(struct spawner *spawner, const struct task *process, int fd, const char *path,
                    struct elf_facts *facts)
{
    if (facts->has_dwarf)
        return -1;
    AUTO_CLOSE int root = openat(process->folder, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int found = -1;
    if (facts->build_id_size >= 2) {
        AUTO_BUFFER struct buffer name = {0};
        buffer_append_text(&name, DEBUG_ROOT "/.build-id/");
        for (u32 i = 0; i < facts->build_id_size; i++)
            buffer_printf(&name, i == 0 ? "%02x/" : "%02x", facts->build_id[i]);
        buffer_append_text(&name, ".debug");
        found = take_if_it_belongs(spawner, fd, open_below(root, name.data), facts);
        if (found < 0)
            found = take_if_it_belongs(spawner, fd, open_regular_file(AT_FDCWD, name.data), facts);
    }

    const char *slash = strrchr(path, '/');
    static const struct {
        const char *before, *after;
    } places[] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_ROOT, "/"}};
    bool has_link = slash && facts->debug_link[0] && !strchr(facts->debug_link, '/');
    for (size_t i = 0; has_link && found < 0 && i < COUNT_OF(places); i++) {
        AUTO_FREE char *name =
            xasprintf("%s%.*s%s%s", places[i].before, (int)(slash - path), path, places[i].after, facts->debug_link);
        found = take_if_it_belongs(spawner, fd, open_below(root, name), facts);
    }
    return found;
}

int open_vdso(void)
{
    const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return -ENOENT;
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    /* Its section headers come last. */
    ssize_t size = (ssize_t)(image->e_shoff + (size_t)image->e_shnum * image->e_shentsize);
    return fd >= 0 && write(fd, image, size) == size ? take_fd(&fd) : -errno;
}
