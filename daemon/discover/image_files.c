#include "daemon/discover/image_files.h"

#include "daemon/symbolize/text_parsers.h"

#include <errno.h>
#include <limits.h>

struct image_files {
    struct source_lister lister; /* first, so that its functions find the rest */
    struct vm_handle *vm;
    struct cog_dialect dialect;
    uint32_t owner;
    struct charge descriptors;
    bool has_rights;
    char *stem; /* the image's path without `.image`, when the files were last looked for */
    struct text_files files;
};

/* All that needs the VM to be running. It is quick to take, and names are looked up afterwards. */
struct survey {
    struct task_rights rights;
    int root, user_namespace, open_files[COG_SOURCE_FILE_COUNT];
    char *stem, *folders[COG_FOLDER_COUNT]; /* a folder is NULL if it is not known */
};

static void survey_clear(struct survey *survey)
{
    close_at_scope_end(&survey->root);
    close_at_scope_end(&survey->user_namespace);
    for (enum cog_source_file file = 0; file < COG_SOURCE_FILE_COUNT; file++)
        close_at_scope_end(&survey->open_files[file]);
    for (enum cog_folder folder = 0; folder < COG_FOLDER_COUNT; folder++)
        free(survey->folders[folder]);
    free(survey->stem);
}

static char *folder_of(const char *path)
{
    return path ? xasprintf("%.*s", (int)(strrchr(path, '/') - path), path) : NULL;
}

/* The bytes as the VM has them, which the image's shown name does not keep. */
static char *read_stem(const struct cog_vm *vm, const char *current_folder)
{
    char path[PATH_MAX];
    cog_vm_string(vm, cog_vm_address(vm, COG_IMAGE_NAME), path, sizeof path);
    size_t length = strlen(path), suffix = strlen(".image");
    /* An image of Pharo may be a folder. */
    while (length > 1 && path[length - 1] == '/')
        length--;
    if (length > suffix && strncmp(path + length - suffix, ".image", suffix) == 0)
        length -= suffix;
    path[length] = '\0';
    return path[0] == '/' ? xstrdup(path) : path[0] && current_folder ? xasprintf("%s/%s", current_folder, path) : NULL;
}

static void locate_open_files(const struct image_files *own, struct survey *survey)
{
    const struct task *task = own->vm->task;
    AUTO_FREE char *changes = xasprintf("%s.changes", strrchr(survey->stem, '/'));
    AUTO_FREE char *sources = xasprintf("/%s.sources", own->dialect.sources_name);
    survey->open_files[COG_CHANGES_FILE] = task_locate_open_file(task, changes);
    survey->open_files[COG_SOURCES_FILE] = task_locate_open_file(task, sources);
    if (survey->open_files[COG_SOURCES_FILE] == -ENOENT)
        survey->open_files[COG_SOURCES_FILE] = task_locate_open_file(task, ".sources");
}

static bool take_survey(const struct image_files *own, struct survey *survey)
{
    const struct task *task = own->vm->task;
    struct task_users users;
    *survey = (struct survey){.root = -1, .user_namespace = -1, .open_files = {-1, -1}};
    if (task_read_users(task, &users) < 0 || users.owner != own->owner || task_read_rights(task, &survey->rights) < 0)
        return false;
    /* After the rights: a process that has entered a namespace has capabilities that count only there. */
    survey->user_namespace = task_open_other_user_namespace(task);
    survey->root = task_open_root(task);
    AUTO_FREE char *executable = task_executable_path(task);
    survey->folders[COG_VM_FOLDER] = folder_of(executable);
    survey->folders[COG_CURRENT_FOLDER] = task_current_folder(task);
    survey->stem = read_stem(&own->vm->cog, survey->folders[COG_CURRENT_FOLDER]);
    survey->folders[COG_IMAGE_FOLDER] = folder_of(survey->stem);
    if (!survey->stem || survey->root < 0 || (survey->user_namespace < 0 && survey->user_namespace != -EALREADY))
        return false;
    locate_open_files(own, survey);
    return task_has_stamp(task, &users.stamp) && !task_memory_is_gone(task, own->vm->code_address);
}

static int locate(int *finder, const char *folder, const char *name, const char *suffix)
{
    AUTO_FREE char *path = folder ? xasprintf("%s/%s%s", folder, name, suffix) : NULL;
    int handle = path ? text_finder_locate(finder, path) : -ENOENT;
    return handle == -ENOTDIR ? -ENOENT : handle;
}

/* If no folder has it, the failure is that of the image's, since the current one is often closed to the VM. */
static int locate_sources(const struct cog_dialect *dialect, const struct survey *survey, int *finder,
                          const char *suffix)
{
    int failure = -ENOENT;
    for (size_t i = 0; dialect->sources_name[0] && i < COG_FOLDER_COUNT; i++) {
        enum cog_folder folder = dialect->sources_folders[i];
        int handle = locate(finder, survey->folders[folder], dialect->sources_name, suffix);
        if (handle >= 0 || handle == -EAGAIN)
            return handle;
        failure = folder == COG_IMAGE_FOLDER ? handle : failure;
    }
    return failure;
}

static int locate_by_name(const struct image_files *own, const struct survey *survey, int *finder,
                          enum cog_source_file file)
{
    if (file == COG_CHANGES_FILE)
        return locate(finder, survey->folders[COG_IMAGE_FOLDER], strrchr(survey->stem, '/') + 1, ".changes");
    int handle = locate_sources(&own->dialect, survey, finder, ".sources");
    AUTO_CLOSE int compressed = handle == -ENOENT ? locate_sources(&own->dialect, survey, finder, ".stc") : -1;
    return compressed >= 0 ? -ENOTSUP : handle;
}

static void replace_fd(int *held, int fd)
{
    close_at_scope_end(held);
    *held = fd;
}

/* A file that the VM has open is the right one, whatever has become of its name. One that was found before stays if
 * there is no other, as when it has been deleted. */
static void take_files(struct image_files *own, struct survey *survey)
{
    struct text_files *files = &own->files;
    own->has_rights = true;
    files->rights = survey->rights;
    replace_fd(&files->user_namespace, survey->user_namespace >= 0 ? take_fd(&survey->user_namespace) : -1);
    if (own->stem && strcmp(own->stem, survey->stem) != 0)
        replace_fd(&files->handles[COG_CHANGES_FILE], -EAGAIN);
    free(own->stem);
    own->stem = xstrdup(survey->stem);

    bool has_both_open = survey->open_files[COG_SOURCES_FILE] >= 0 && survey->open_files[COG_CHANGES_FILE] >= 0;
    AUTO_CLOSE int finder = has_both_open ? -1 : text_finder_start(files, survey->root);
    for (enum cog_source_file file = 0; file < COG_SOURCE_FILE_COUNT; file++) {
        int handle = take_fd(&survey->open_files[file]);
        handle = handle >= 0 ? handle : locate_by_name(own, survey, &finder, file);
        /* A container's mounts go with its last process, so a search that ends after the VM proves nothing. */
        if (handle >= 0 || (files->handles[file] < 0 && task_has_memory(own->vm->task)))
            replace_fd(&files->handles[file], handle);
    }
}

static bool find_files(struct source_lister *lister)
{
    struct image_files *own = (struct image_files *)lister;
    const int *handles = own->files.handles;
    if (own->descriptors.amount || account_has_room(own->descriptors.account, RESOURCE_DESCRIPTORS)) {
        struct survey survey;
        if (take_survey(own, &survey))
            take_files(own, &survey);
        survey_clear(&survey);
    }
    int count = (handles[COG_SOURCES_FILE] >= 0) + (handles[COG_CHANGES_FILE] >= 0);
    charge_set(&own->descriptors, count + (own->files.user_namespace >= 0));
    return count == COG_SOURCE_FILE_COUNT;
}

static void list(struct source_lister *lister, struct source_batch *batch)
{
    const struct image_files *own = (struct image_files *)lister;
    if (own->has_rights)
        text_files_list(&own->files, batch);
    else
        batch->has_failed = true;
}

static void free_files(struct source_lister *lister)
{
    struct image_files *own = (struct image_files *)lister;
    for (enum cog_source_file file = 0; file < COG_SOURCE_FILE_COUNT; file++)
        close_at_scope_end(&own->files.handles[file]);
    close_at_scope_end(&own->files.user_namespace);
    charge_set(&own->descriptors, 0);
    vm_handle_release(own->vm);
    free(own->stem);
    free(own);
}

static bool need_no_files(struct source_lister *lister __attribute__((unused)))
{
    return true;
}

static void list_unknown_dialect(struct source_lister *lister __attribute__((unused)), struct source_batch *batch)
{
    while (batch->done < batch->count)
        batch->listings[batch->done++].fault = COG_UNKNOWN_DIALECT;
}

struct source_lister *image_files_new(struct spawner *spawner, struct vm_handle *vm, const struct cog_dialect *dialect,
                                      uint32_t owner, struct account *payer)
{
    struct image_files *own = xcalloc(1, sizeof *own);
    own->lister = dialect->name[0] ? (struct source_lister){find_files, list, free_files}
                                   : (struct source_lister){need_no_files, list_unknown_dialect, free_files};
    own->vm = vm_handle_hold(vm);
    own->dialect = *dialect;
    own->owner = owner;
    own->descriptors = (struct charge){payer, RESOURCE_DESCRIPTORS, 0};
    own->files = (struct text_files){.spawner = spawner,
                                     .payer = account_uid(payer),
                                     .dialect = dialect->name,
                                     .user_namespace = -1,
                                     .handles = {-EAGAIN, -EAGAIN}};
    return &own->lister;
}
