#include "daemon/store/vm_table.h"

#include "util/text.h"

#include <inttypes.h>

enum {
    ROW_OVERHEAD = 200 /* its numbers, its index entries and its share of unused space */
};

/* Each column has the name of the last part of its field. */
#define NUMBER_COLUMNS(COLUMN)                                                                                         \
    COLUMN(uid, info.uid)                                                                                              \
    COLUMN(started_ns, info.started_ns)                                                                                \
    COLUMN(ended_ns, info.ended_ns)                                                                                    \
    COLUMN(pid, info.pid)                                                                                              \
    COLUMN(inner_pid, info.inner_pid)                                                                                  \
    COLUMN(pid_namespace, info.pid_namespace)                                                                          \
    COLUMN(vm_ancestor, info.vm_ancestor)                                                                              \
    COLUMN(status, info.status)                                                                                        \
    COLUMN(is_stand_in, info.is_stand_in)                                                                              \
    COLUMN(taken, info.counts.taken)                                                                                   \
    COLUMN(lost, info.counts.lost)                                                                                     \
    COLUMN(incomplete, info.counts.incomplete)                                                                         \
    COLUMN(truncated, info.counts.truncated)
#define TEXT_COLUMNS(COLUMN)                                                                                           \
    COLUMN(id, info.id)                                                                                                \
    COLUMN(reason, info.reason)                                                                                        \
    COLUMN(user, info.user)                                                                                            \
    COLUMN(image, info.image)                                                                                          \
    COLUMN(former_images, info.former_images)                                                                          \
    COLUMN(executable, info.executable)                                                                                \
    COLUMN(command_line, info.command_line)                                                                            \
    COLUMN(container, info.container)                                                                                  \
    COLUMN(vm_version, info.vm_version)                                                                                \
    COLUMN(vm_family, info.vm_family)                                                                                  \
    COLUMN(dialect, info.dialect)                                                                                      \
    COLUMN(labels, info.labels)                                                                                        \
    COLUMN(daemon_labels, daemon_labels)
#define ALL_COLUMNS(COLUMN) NUMBER_COLUMNS(COLUMN) TEXT_COLUMNS(COLUMN)

#define NAME(column, field) #column ", "
#define PARAMETER(column, field) "?, "
#define ASSIGNMENT(column, field) #column " = excluded." #column ", "
#define BIND_NUMBER(column, field) SQL_INT(vm.field),
#define BIND_TEXT(column, field) SQL_TEXT(vm.field),
#define ADD_LENGTH(column, field) bytes += strlen(vm.field);
#define READ_NUMBER(column, field) vm->field = column_number(rows, next++);
#define READ_TEXT(column, field) column_copy_text(rows, next++, vm->field, sizeof vm->field);

#define SELECT_VMS "SELECT row, " ALL_COLUMNS(NAME) "ancestors, seen_ns, whole_from_ns FROM vms "

void vm_table_write(struct database *database, const struct vm_info *info, const char *daemon_labels, uint64_t now_ns)
{
    struct history_vm vm = {.info = *info};
    text_copy_clean(vm.daemon_labels, sizeof vm.daemon_labels, daemon_labels);
    AUTO_BUFFER struct buffer ancestors = {0};
    for (uint32_t i = 0; i < info->ancestor_count; i++)
        buffer_printf(&ancestors, "%s%" PRIu32, i ? " " : "", info->ancestors[i]);
    size_t bytes = ROW_OVERHEAD + ancestors.size;
    TEXT_COLUMNS(ADD_LENGTH)

    /* clang-format off */
    static const char upsert[] =
        "INSERT INTO vms (" ALL_COLUMNS(NAME) "ancestors, bytes, seen_ns) VALUES (" ALL_COLUMNS(PARAMETER) "?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET " ALL_COLUMNS(ASSIGNMENT)
        "ancestors = excluded.ancestors, bytes = excluded.bytes, seen_ns = excluded.seen_ns";
    struct sql_value values[] = {
        NUMBER_COLUMNS(BIND_NUMBER) TEXT_COLUMNS(BIND_TEXT)
        SQL_TEXT(ancestors.data ?: ""), SQL_INT(bytes), SQL_INT(info->is_end_unknown ? info->ended_ns : now_ns),
    };
    /* clang-format on */
    database_run(database, upsert, values, COUNT_OF(values));
}

static void read_vm(sqlite3_stmt *rows, struct history_vm *vm)
{
    *vm = (struct history_vm){0};
    int next = 1;
    NUMBER_COLUMNS(READ_NUMBER)
    TEXT_COLUMNS(READ_TEXT)
    if (vm->info.status > VM_UNSUPPORTED)
        vm->info.status = VM_UNSUPPORTED;
    /* A VM that was seen to end is written afterwards. The end that vm_table_end_all() gives is never before that. */
    vm->info.is_end_unknown = vm->info.ended_ns && vm->info.ended_ns >= column_number(rows, next + 1);
    vm->whole_from_ns = column_number(rows, next + 2);
    const char *ancestors = (const char *)sqlite3_column_text(rows, next) ?: "";
    for (char *end; *ancestors && vm->info.ancestor_count < VM_MAX_ANCESTORS; ancestors = end)
        vm->info.ancestors[vm->info.ancestor_count++] = strtoul(ancestors, &end, 10);
}

int64_t vm_table_find(struct database *database, const char *id)
{
    return (int64_t)database_run(database, "SELECT row FROM vms WHERE id = ?", SQL_VALUES(SQL_TEXT(id)));
}

bool vm_table_read(struct database *database, int64_t row, struct history_vm *vm)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(database, SELECT_VMS "WHERE row = ?", SQL_VALUES(SQL_INT(row)));
    if (!database_next(database, rows))
        return false;
    read_vm(rows, vm);
    return true;
}

void vm_table_note_loss(struct database *database, int64_t row, uint64_t end_ns)
{
    database_run(database, "UPDATE vms SET whole_from_ns = ?2 WHERE row = ?1 AND ifnull(whole_from_ns, 0) < ?2",
                 SQL_VALUES(SQL_INT(row), SQL_INT(end_ns)));
}

void vm_table_end_all(struct database *database)
{
    database_run(
        database,
        "UPDATE vms SET ended_ns = max(seen_ns, ifnull((SELECT max(end_ns) FROM segments WHERE vm = vms.row), 0))"
        " WHERE ended_ns = 0",
        SQL_NO_VALUES);
}

void vm_table_select(struct database *database, const struct history_query *query, size_t limit, struct vm_rows *found)
{
    *found = (struct vm_rows){0};
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database,
                       SELECT_VMS "WHERE row IN (SELECT row FROM vms WHERE ended_ns = 0 OR ended_ns >= ?1)"
                                  " AND started_ns < ?2 AND (?3 OR uid = ?4) ORDER BY row DESC",
                       SQL_VALUES(SQL_INT(query->from_ns), SQL_INT(query->to_ns), SQL_INT(query->uid == ALL_USERS),
                                  SQL_INT(query->uid)));
    while (found->rows.count < limit && database_next(database, rows)) {
        if (query->accepts) {
            struct history_vm vm;
            read_vm(rows, &vm);
            if (!query->accepts(&vm, query->context))
                continue;
        }
        ARRAY_PUSH(&found->rows, sqlite3_column_int64(rows, 0));
    }
}
