#include "daemon/discover/files.h"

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

/* Resolves `path` as if `root` were /, so that no symbolic link leads out of it. */
static int open_below(int root, const char *path, struct stat *file)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_CLOSE int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    return handle < 0 ? -errno : proc_reopen_if_regular(handle, file);
}

static bool is_roots_alone(const struct stat *file)
{
    return file->st_uid == 0 && !(file->st_mode & S_IWOTH) && (file->st_gid == 0 || !(file->st_mode & S_IWGRP));
}

/* Whoever can write the code decides all that the process does, so their debug file gives them no new power. */
static bool is_trusted_by(const struct task *task, const struct stat *code, const struct stat *file)
{
    if (is_roots_alone(file) || (task->users.owner && file->st_uid == task->users.owner))
        return true;
    mode_t code_writers = code->st_mode & (file->st_gid == code->st_gid ? S_IWGRP | S_IWOTH : S_IWOTH);
    bool is_readable =
        task->users.effective == 0 || task->users.effective == file->st_uid || file->st_mode & (S_IRGRP | S_IROTH);
    return file->st_uid == code->st_uid && is_readable && !(file->st_mode & (S_IWGRP | S_IWOTH) & ~code_writers);
}

struct paths {
    ARRAY(char *) all;
};

static struct paths debug_paths(struct wanted_file wanted)
{
    const struct debug_names *names = wanted.names;
    const char *path = wanted.named_in;
    struct paths paths = {0};
    if (names->build_id_size >= 2) {
        struct buffer name = {0};
        buffer_append_text(&name, DEBUG_ROOT "/.build-id/");
        for (u32 i = 0; i < names->build_id_size; i++)
            buffer_printf(&name, i == 0 ? "%02x/" : "%02x", names->build_id[i]);
        buffer_append_text(&name, ".debug");
        ARRAY_PUSH(&paths.all, buffer_take(&name));
    }

    static const struct {
        const char *before, *after;
    } places[] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_ROOT, "/"}};
    const char *slash = strrchr(path, '/');
    /* A debug link is a bare name. The link to shared DWARF is a path, which may be absolute. */
    bool may_be_path = names == &wanted.binary->shared_names;
    if (may_be_path && names->link[0] == '/')
        ARRAY_PUSH(&paths.all, xstrdup(names->link));
    bool has_link = slash && names->link[0] && (may_be_path ? names->link[0] != '/' : !strchr(names->link, '/'));
    for (size_t i = 0; has_link && i < COUNT_OF(places); i++)
        ARRAY_PUSH(&paths.all,
                   xasprintf("%s%.*s%s%s", places[i].before, (int)(slash - path), path, places[i].after, names->link));
    return paths;
}

int visit_debug_files(const struct task *task, struct wanted_file wanted, debug_file_visitor *visit, void *context)
{
    struct paths paths = debug_paths(wanted);
    /* If the daemon may not look at the code, as on a user's FUSE mount, the code counts as root's. */
    struct stat code = {0}, file = {0};
    fstat(wanted.binary->fd, &code);
    int shortage = 0;
    bool is_done = false;
    for (int is_private = false; is_private <= true && !is_done; is_private++) {
        AUTO_CLOSE int root = is_private ? task_open_root(task) : open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        shortage = root < 0 && is_shortage(-errno) ? -errno : shortage;
        for (size_t i = 0; i < paths.all.count && !is_done; i++) {
            AUTO_CLOSE int fd = open_below(root, paths.all.items[i], &file);
            shortage = is_shortage(fd) ? fd : shortage;
            if (fd >= 0 && (is_private ? is_trusted_by(task, &code, &file) : is_roots_alone(&file)))
                is_done = visit(context, take_fd(&fd), paths.all.items[i], is_private);
        }
    }
    ARRAY_FOREACH (each, &paths.all)
        free(*each);
    ARRAY_FREE(&paths.all);
    return shortage;
}

int open_vdso(void)
{
    const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return -ENOENT;
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    /* The vDSO's section headers come last, so their end is its size. */
    ssize_t size = (ssize_t)(image->e_shoff + (size_t)image->e_shnum * image->e_shentsize);
    return fd >= 0 && write(fd, image, size) == size ? take_fd(&fd) : -errno;
}
