#include "daemon/host/task.h"
#include "tests/unit/unit.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    NOBODY = 65534
};

/* Each byte that arrives is its new dumpability, and is sent back once that is set. */
static void run_child(int channel)
{
    if (getuid() == 0 && setuid(NOBODY) != 0)
        _exit(1);
    for (char dumpable; read(channel, &dumpable, 1) == 1;) {
        if (prctl(PR_SET_DUMPABLE, dumpable) != 0 || write(channel, &dumpable, 1) != 1)
            _exit(1);
    }
    _exit(0);
}

static void set_dumpable(int channel, char dumpable)
{
    assert_int_equal(write(channel, &dumpable, 1), 1);
    assert_int_equal(read(channel, &dumpable, 1), 1);
}

TEST(the_stamp_changes_at_once_though_nobody_looks_into_proc)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t child = fork();
    close(ends[child == 0]);
    if (child == 0)
        run_child(ends[0]);
    set_dumpable(ends[1], 1);
    struct task *task = task_open(child);
    assert_non_null(task);
    assert_int_equal(task->users.owner, getuid() ?: NOBODY);

    for (char dumpable = 0; dumpable <= 1; dumpable++) {
        struct task_users before;
        assert_int_equal(task_read_users(task, &before), 0);
        assert_int_equal(before.owner == 0, dumpable);
        assert_true(task_has_stamp(task, &before.stamp));
        set_dumpable(ends[1], dumpable);
        assert_false(task_has_stamp(task, &before.stamp));
    }
    task_release(task);
    close(ends[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stamp_changes_at_once_though_nobody_looks_into_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
