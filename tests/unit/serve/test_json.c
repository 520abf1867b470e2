#include "tests/unit/unit.h"

#include "daemon/serve/json.h"
#include "util/memory.h"

#include <string.h>

static void assert_life(uint64_t started_ns, uint64_t ended_ns, const char *expected)
{
    struct vm_info vm = {.started_ns = started_ns, .ended_ns = ended_ns};
    cJSON *json = json_of_vm(&vm, "", &(struct caller){0});
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    if (!strstr(text, expected))
        fail_msg("%s lacks %s", text, expected);
    cJSON_Delete(json);
}

TEST(a_vms_times_enclose_its_life)
{
    assert_life(1798177678250999999, 1798177679250000001, "\"started\":1798177678.25,\"ended\":1798177679.251,");
    assert_life(1798177678250000000, 1798177679250000000, "\"started\":1798177678.25,\"ended\":1798177679.25,");
    assert_life(1798177678250000000, 0, "\"started\":1798177678.25,\"ended\":null,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vms_times_enclose_its_life),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
