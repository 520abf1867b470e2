#include "daemon/store/store.h"
#include "daemon/store/vm_table.h"

static void read_span(struct database *database, int64_t row, uint32_t uid, struct history_vm *vm)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database,
        "SELECT min(start_ns), max(end_ns), sum(samples) FROM segments WHERE vm = ? AND kind = 0 AND (? OR uid = ?)",
        SQL_VALUES(SQL_INT(row), SQL_INT(uid == ALL_USERS), SQL_INT(uid)));
    if (database_next(database, rows)) {
        vm->first_ns = column_number(rows, 0);
        vm->last_ns = column_number(rows, 1);
        vm->samples = column_number(rows, 2);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct vm_info *a = &((const struct history_vm *)left)->info, *b = &((const struct history_vm *)right)->info;
    if (a->started_ns != b->started_ns)
        return a->started_ns < b->started_ns ? -1 : 1;
    return strcmp(a->id, b->id);
}

int store_vms(struct store *store, const struct history_query *query, struct history_vm **vms, size_t *count,
              struct error *error)
{
    struct database *database = store_lock(store, NULL);
    struct vm_rows found;
    vm_table_select(database, query, HISTORY_MAX_VMS_LISTED, &found);
    struct history_vm *list = xcalloc(found.rows.count + 1, sizeof *list);
    size_t listed = 0;
    ARRAY_FOREACH (row, &found.rows) {
        if (vm_table_read(database, *row, &list[listed]))
            read_span(database, *row, query->uid, &list[listed++]);
    }
    ARRAY_FREE(&found.rows);
    int result = store_unlock(store, error);
    if (result < 0) {
        free(list);
        return result;
    }
    qsort(list, listed, sizeof *list, compare_starts);
    *vms = list;
    *count = listed;
    return 0;
}
