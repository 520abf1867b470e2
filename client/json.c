#include "client/json.h"

#include "util/array.h"
#include "util/clock.h"
#include "util/text.h"

#include <stdio.h>

static void clean(char **text, char *(*cleaner)(const char *))
{
    if (*text) {
        char *cleaned = cleaner(*text);
        free(*text);
        *text = cleaned;
    }
}

cJSON *json_parse_clean(const char *text)
{
    cJSON *json = text ? cJSON_Parse(text) : NULL;
    ARRAY(cJSON *) pending = {0};
    ARRAY_PUSH(&pending, json);
    while (pending.count > 0) {
        for (cJSON *item = pending.items[--pending.count]; item; item = item->next) {
            clean(&item->string, text_clean);
            clean(&item->valuestring,
                  item->string && strcmp(item->string, "source") == 0 ? text_clean_lines : text_clean);
            if (item->child)
                ARRAY_PUSH(&pending, item->child);
        }
    }
    ARRAY_FREE(&pending);
    return json;
}

cJSON *json_field(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

const char *json_text(const cJSON *object, const char *name)
{
    const char *text = cJSON_GetStringValue(json_field(object, name));
    return text ? text : "";
}

double json_number(const cJSON *object, const char *name)
{
    const cJSON *field = json_field(object, name);
    return cJSON_IsNumber(field) ? field->valuedouble : 0;
}

static uint64_t clamped(double number)
{
    return number <= 0 ? 0 : number < (double)INT64_MAX ? (uint64_t)number : INT64_MAX;
}

uint64_t json_count(const cJSON *object, const char *name)
{
    return clamped(json_number(object, name));
}

uint64_t json_ns(const cJSON *object, const char *name)
{
    return clamped(json_number(object, name) * NS_PER_S);
}

bool json_flag(const cJSON *object, const char *name)
{
    return cJSON_IsTrue(json_field(object, name));
}

void json_print(const cJSON *json)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    puts(text ? text : "null");
}
