#include "daemon/serve/parameters.h"

#include "daemon/host/stated_limits.h"
#include "util/duration.h"
#include "util/setting.h"

#include <cJSON.h>
#include <errno.h>
#include <microhttpd.h>

void parameters_add(struct parameters *parameters, const char *name, const char *value)
{
    if (value && *value)
        ARRAY_PUSH(&parameters->all, (struct parameter){xstrdup(name), xstrdup(value)});
}

static int add_json_value(struct parameters *parameters, const char *name, const cJSON *value, struct error *error)
{
    if (cJSON_IsArray(value) || cJSON_IsObject(value))
        return error_set(error, -EINVAL, "'%.60s' must be a string, a number or a boolean", name);
    if (cJSON_IsString(value)) {
        parameters_add(parameters, name, value->valuestring);
    } else if (!cJSON_IsNull(value)) {
        AUTO_FREE char *text = cJSON_PrintUnformatted(value);
        parameters_add(parameters, name, text);
    }
    return 0;
}

static int add_json(struct parameters *parameters, const char *body, struct error *error)
{
    const char *end = body;
    cJSON *object = cJSON_ParseWithOpts(body, &end, true);
    if (!cJSON_IsObject(object)) {
        cJSON_Delete(object);
        return error_set(error, -EINVAL, "the body is not a JSON object: see byte %td", end - body);
    }
    int result = 0;
    for (const cJSON *member = object->child; member && result == 0; member = member->next) {
        if (!cJSON_IsArray(member)) {
            result = add_json_value(parameters, member->string, member, error);
            continue;
        }
        for (const cJSON *item = member->child; item && result == 0; item = item->next)
            result = add_json_value(parameters, member->string, item, error);
    }
    cJSON_Delete(object);
    return result;
}

static bool unescape_form_text(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    size_t size = MHD_http_unescape(text);
    return size == strlen(text);
}

static int add_form(struct parameters *parameters, const char *body, struct error *error)
{
    AUTO_FREE char *form = xstrdup(body);
    for (char *rest = form; rest;) {
        char *value = strsep(&rest, "&\r\n");
        char *name = strsep(&value, "=");
        if (!value && !*name)
            continue;
        if (!value || !unescape_form_text(name) || !unescape_form_text(value))
            return error_set(error, -EINVAL, "the body is neither a JSON object nor a form such as pid=42&rate=99");
        parameters_add(parameters, name, value);
    }
    return 0;
}

int parameters_add_body(struct parameters *parameters, const char *body, size_t size, struct error *error)
{
    if (size == 0)
        return 0;
    if (memchr(body, '\0', size))
        return error_set(error, -EINVAL, "the body holds a NUL byte; send it as UTF-8");
    /* JSON and forms are told apart by content, since `curl -d` sends JSON with a form's Content-Type. */
    char first = body[strspn(body, " \t\r\n\xef\xbb\xbf")];
    return first == '{' || first == '[' ? add_json(parameters, body, error) : add_form(parameters, body, error);
}

void parameters_free(struct parameters *parameters)
{
    ARRAY_FOREACH (parameter, &parameters->all) {
        free(parameter->name);
        free(parameter->value);
    }
    ARRAY_FREE(&parameters->all);
}

static bool is_among(const char *name, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == strlen(name) && strncmp(words, name, length) == 0)
            return true;
        words += length + strspn(words + length, " ");
    }
    return false;
}

int parameters_check(const struct parameters *parameters, const char *known, struct error *error)
{
    if (parameters->all.count > LIMIT_PARAMETERS)
        return error_set(error, -EINVAL, "a request may have at most %d parameters", LIMIT_PARAMETERS);
    ARRAY_FOREACH (parameter, &parameters->all) {
        if (!is_among(parameter->name, known))
            return error_set(error, -EINVAL, "there is no parameter '%.60s'; this route takes: %s", parameter->name,
                             *known ? known : "none");
        if (!is_among(parameter->name, "image label") &&
            parameter_text(parameters, parameter->name) != parameter->value)
            return error_set(error, -EINVAL, "'%s' is given twice; give it once", parameter->name);
    }
    return 0;
}

const char *parameter_text(const struct parameters *parameters, const char *name)
{
    ARRAY_FOREACH (parameter, &parameters->all) {
        if (strcmp(parameter->name, name) == 0)
            return parameter->value;
    }
    return NULL;
}

static int blame(const char *name, struct error *error)
{
    return error_set(error, -EINVAL, "%s: %s", name, error->message);
}

int parameter_flag(const struct parameters *parameters, const char *name, bool *value, struct error *error)
{
    const char *text = parameter_text(parameters, name);
    return text && setting_parse_flag(text, value, error) < 0 ? blame(name, error) : 0;
}

int parameter_number(const struct parameters *parameters, const char *name, uint32_t min, uint32_t max, uint32_t *value,
                     struct error *error)
{
    const char *text = parameter_text(parameters, name);
    return text && setting_parse_number(text, min, max, value, error) < 0 ? blame(name, error) : 0;
}

int parameter_duration(const struct parameters *parameters, const char *name, uint64_t min_ns, uint64_t max_ns,
                       uint64_t *value_ns, struct error *error)
{
    const char *text = parameter_text(parameters, name);
    if (!text)
        return 0;
    uint64_t ns;
    if (duration_parse(text, &ns, error) < 0)
        return blame(name, error);
    if (ns < min_ns || ns > max_ns)
        return error_set(error, -EINVAL, "%s: '%.60s' is not between %s and %s", name, text,
                         duration_format(min_ns).text, duration_format(max_ns).text);
    *value_ns = ns;
    return 0;
}
