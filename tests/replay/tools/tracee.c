#include "tests/replay/tools/tracee.h"

#include "daemon/discover/files.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

static bool read_memory(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    return process_vm_readv(((struct tracee *)memory)->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* Signals are passed on while it runs freely, and dropped while it is stepped. */
static bool resume(struct tracee *tracee, enum __ptrace_request how, struct user_regs_struct *registers)
{
    for (long signal = 0;;) {
        int status;
        if (ptrace(how, tracee->pid, NULL, signal) != 0 || waitpid(tracee->pid, &status, 0) < 0 || !WIFSTOPPED(status))
            return false;
        if (WSTOPSIG(status) == SIGTRAP)
            break;
        signal = how == PTRACE_SINGLESTEP ? 0 : WSTOPSIG(status);
    }
    if (ptrace(PTRACE_GETREGS, tracee->pid, NULL, registers) != 0)
        return false;
    COPY_REGISTERS(&tracee->registers, registers);
    return true;
}

static bool prints(struct tracee *tracee, const struct user_regs_struct *call, const char *cue)
{
    char text[64];
    size_t size = strnlen(cue, sizeof text);
    return call->orig_rax == SYS_write && call->rdi == STDOUT_FILENO && call->rdx >= size &&
           read_memory(&tracee->memory, text, size, call->rsi) && memcmp(text, cue, size) == 0;
}

static void add_mapping(struct tracee *tracee, const char *line)
{
    char *next;
    struct mapping mapping = {.start = strtoull(line, &next, 16)};
    mapping.end = strtoull(next + 1, &next, 16);
    if (next[3] != 'x')
        return;
    u64 offset = strtoull(next + 5, NULL, 16);
    const char *vdso = strstr(line, "[vdso]"), *path = vdso ? vdso : strchr(line, '/');
    int fd = vdso ? open_vdso() : path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    struct parser_files files = {.fd = fd, .debug_fd = -1, .shared_fd = -1};
    if (fd >= 0 && binary_read_facts(tracee->spawner, files, facts, &(u64){0}) == 0) {
        mapping.binary = binary_new(tracee->spawner, NULL, files, path, facts);
        binary_bias(mapping.binary, mapping.start, mapping.end, offset, &mapping.bias);
    }
    ARRAY_PUSH(&tracee->space->mappings, mapping);
}

static void find_vm(struct tracee *tracee)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/maps", tracee->pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        err(1, "%s", path);
    tracee->space = xcalloc(1, sizeof *tracee->space);
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        line[strcspn(line, "\n")] = '\0';
        add_mapping(tracee, line);
    }
    fclose(maps);

    const struct mapping *vm = address_space_vm(tracee->space);
    char reason[512] = "the command runs no VM";
    if (!vm || !cog_build_can_walk(&vm->binary->vm_facts->build, reason, sizeof reason))
        errx(1, "%s", reason);
    tracee->vm = (struct cog_vm){&vm->binary->vm_facts->build, vm->bias, &tracee->memory};
    cog_build_target(tracee->vm.build, vm->bias, &tracee->target);
}

/* The two take turns, and that is several times faster on one CPU. */
static void share_cpu(pid_t pid)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(pid, sizeof one, &one);
}

void tracee_start(struct tracee *tracee, char **command, const char *cue)
{
    *tracee = (struct tracee){.memory.read = read_memory};
    struct error error;
    if (spawner_new(&tracee->spawner, &error) < 0)
        errx(1, "%s", error.message);
    tracee->pid = fork();
    if (tracee->pid == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execvp(command[0], command);
        err(1, "cannot trace %s", command[0]);
    }
    if (tracee->pid < 0 || waitpid(tracee->pid, NULL, 0) < 0 ||
        ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, (long)PTRACE_O_EXITKILL) != 0)
        err(1, "cannot start %s", command[0]);

    struct user_regs_struct call;
    do {
        if (!resume(tracee, PTRACE_SYSCALL, &call))
            errx(1, "the VM quit before it printed '%s'", cue);
    } while (!prints(tracee, &call, cue));
    find_vm(tracee);
    share_cpu(tracee->pid);
}

void tracee_stop_heartbeat(const struct tracee *tracee)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", tracee->pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        err(1, "%s", path);
    for (const struct dirent *task; (task = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);
        if (tid && tid != tracee->pid &&
            (ptrace(PTRACE_ATTACH, tid, NULL, NULL) != 0 || waitpid(tid, NULL, __WALL) < 0))
            err(1, "cannot stop thread %d", tid);
    }
    closedir(tasks);
}

bool tracee_step(struct tracee *tracee)
{
    struct user_regs_struct registers;
    u64 pc = tracee->registers.value[REG_PC];
    /* A string instruction stops after each of its repetitions. */
    while (resume(tracee, PTRACE_SINGLESTEP, &registers)) {
        if (registers.rip != pc)
            return true;
    }
    return false;
}

void tracee_end(struct tracee *tracee)
{
    kill(tracee->pid, SIGKILL);
    address_space_free(tracee->space);
    spawner_free(tracee->spawner);
    while (waitpid(-1, NULL, __WALL) > 0) {
    }
}
