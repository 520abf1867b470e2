#include "daemon/push/sender.h"

#include "daemon/push/libcurl.h"
#include "util/clock.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <cJSON.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>

#define PUSH_ROUTE "/push.v1.PusherService/Push"

enum {
    CONNECT_SECONDS = 10,
    REQUEST_SECONDS = 30,
    MAX_CREDENTIALS_BYTES = 16 * 1024,
    MAX_KEPT_REPLY_BYTES = 64 * 1024,
};

struct sender {
    const struct push_options *options;
    struct libcurl curl;
    CURL *handle;
    struct curl_slist *headers;
    struct buffer reply;
    char failure[CURL_ERROR_SIZE];
    _Atomic uint64_t deadline_ns;
};

/* NULL where the URL has no such part. */
static char *url_part(const struct libcurl *curl, CURLU *url, CURLUPart part)
{
    char *text = NULL, *copy = curl->url_get(url, part, &text, 0) == CURLUE_OK ? xstrdup(text) : NULL;
    curl->free(text);
    return copy;
}

static bool is_loopback(const char *host)
{
    unsigned char address[4];
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, address) == 1 && address[0] == 127);
}

static int set_url(struct sender *sender, struct error *error)
{
    const struct libcurl *curl = &sender->curl;
    const struct push_options *options = sender->options;
    CURLU *url = curl->url();
    curl->url_set(url, CURLUPART_URL, options->url, 0);
    AUTO_FREE char *scheme = url_part(curl, url, CURLUPART_SCHEME), *host = url_part(curl, url, CURLUPART_HOST);
    AUTO_FREE char *user = url_part(curl, url, CURLUPART_USER);
    curl->url_cleanup(url);

    if (user)
        return error_set(error, -EINVAL,
                         "--push: every user can read a command line; put USER:PASSWORD in a file, "
                         "and name it with --push-auth-file");
    if (!scheme || !host || strpbrk(options->url, "?#"))
        return error_set(error, -EINVAL, "--push: give the server's URL, as in https://pyroscope.example.com:4040");
    if (strcmp(scheme, "https") != 0 && options->ca_file)
        return error_set(error, -EINVAL, "--push-ca-file needs an https URL");
    if (strcmp(scheme, "https") != 0 && !is_loopback(host) && !options->insecure_http)
        return error_set(error, -EINVAL,
                         "--push: profiles would cross the network in the clear; use https, or "
                         "--push-insecure-http if the network is trusted");
    if (is_loopback(host))
        curl->easy_setopt(sender->handle, CURLOPT_NOPROXY, "*");

    size_t length = strlen(options->url);
    while (options->url[length - 1] == '/')
        length--;
    const char *route = strstr(options->url, PUSH_ROUTE) ? "" : PUSH_ROUTE;
    AUTO_FREE char *whole = xasprintf("%.*s%s", (int)length, options->url, route);
    curl->easy_setopt(sender->handle, CURLOPT_URL, whole);
    return 0;
}

/* The file is read for each request, so that credentials can be renewed while the daemon runs. */
static int set_credentials(struct sender *sender, struct error *error)
{
    const char *path = sender->options->auth_file;
    if (!path)
        return 0;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int result = fd < 0 ? -errno : buffer_read(&text, fd, MAX_CREDENTIALS_BYTES);
    if (result < 0)
        return error_set(error, result, "--push-auth-file: cannot read %s: %s", path, strerror(-result));
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.data[--text.size] = '\0';
    bool is_one_line = text.size > 0;
    for (size_t i = 0; i < text.size; i++)
        is_one_line &= !iscntrl((unsigned char)text.data[i]);
    if (!is_one_line)
        return error_set(error, -EINVAL, "--push-auth-file: %s must hold one line: USER:PASSWORD, or a token", path);

    bool is_basic = strchr(text.data, ':') != NULL;
    sender->curl.easy_setopt(sender->handle, CURLOPT_HTTPAUTH, is_basic ? CURLAUTH_BASIC : CURLAUTH_BEARER);
    sender->curl.easy_setopt(sender->handle, CURLOPT_USERPWD, is_basic ? text.data : NULL);
    sender->curl.easy_setopt(sender->handle, CURLOPT_XOAUTH2_BEARER, is_basic ? NULL : text.data);
    return 0;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct sender *sender = context;
    if (sender->reply.size < MAX_KEPT_REPLY_BYTES)
        buffer_append(&sender->reply, bytes, size * count);
    return size * count;
}

static int is_past_deadline(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                            curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return monotonic_ns() > ((struct sender *)context)->deadline_ns;
}

static void configure(struct sender *sender)
{
    const struct libcurl *curl = &sender->curl;
    const struct push_options *options = sender->options;
    sender->headers = curl->slist_append(NULL, "Content-Type: application/json");
    sender->headers = curl->slist_append(sender->headers, "Connect-Protocol-Version: 1");
    sender->headers = curl->slist_append(sender->headers, "Expect:");
    if (options->tenant) {
        AUTO_FREE char *tenant = xasprintf("X-Scope-OrgID: %s", options->tenant);
        sender->headers = curl->slist_append(sender->headers, tenant);
    }
    CURL *handle = sender->handle;
    curl->easy_setopt(handle, CURLOPT_HTTPHEADER, sender->headers);
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "st-spyd/" ST_SPY_VERSION);
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl->easy_setopt(handle, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, sender->failure);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
    curl->easy_setopt(handle, CURLOPT_WRITEDATA, sender);
    curl->easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl->easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
    curl->easy_setopt(handle, CURLOPT_XFERINFODATA, sender);
    if (options->ca_file) {
        curl->easy_setopt(handle, CURLOPT_CAINFO, options->ca_file);
        curl->easy_setopt(handle, CURLOPT_CAPATH, NULL);
    }
}

int sender_new(struct sender **made, const struct push_options *options, struct error *error)
{
    if (options->ca_file && access(options->ca_file, R_OK) < 0)
        return error_set(error, -errno, "--push-ca-file: cannot read %s: %s", options->ca_file, strerror(errno));
    struct sender *sender = xcalloc(1, sizeof *sender);
    sender->options = options;
    sender->deadline_ns = UINT64_MAX;
    int result = libcurl_load(&sender->curl, error);
    if (result == 0 && !(sender->handle = sender->curl.easy_init()))
        result = error_set(error, -ENOMEM, "cannot start libcurl");
    if (result < 0 || (result = set_url(sender, error)) < 0 || (result = set_credentials(sender, error)) < 0) {
        sender_free(sender);
        return result;
    }
    configure(sender);
    *made = sender;
    return 0;
}

void sender_free(struct sender *sender)
{
    if (!sender)
        return;
    if (sender->handle) {
        sender->curl.easy_cleanup(sender->handle);
        sender->curl.slist_free_all(sender->headers);
    }
    buffer_free(&sender->reply);
    free(sender);
}

void sender_set_deadline(struct sender *sender, uint64_t deadline_ns)
{
    sender->deadline_ns = deadline_ns;
}

static const char *cure_for(long status)
{
    if (status == 401 || status == 403)
        return "; check --push-auth-file and --push-tenant";
    return status < 400 || status == 404 || status == 405 ? "; check the URL of --push" : "";
}

static void read_refusal(long status, const char *reply, struct answer *answer)
{
    cJSON *json = cJSON_Parse(reply);
    const char *code = cJSON_GetStringValue(cJSON_GetObjectItem(json, "code"));
    const char *message = cJSON_GetStringValue(cJSON_GetObjectItem(json, "message")) ?: reply;
    /* Only the server's own verdict drops a profile. A proxy's 400 says nothing about it. */
    bool is_invalid = status == 400 && code && strcmp(code, "invalid_argument") == 0;
    bool is_too_large =
        strstr(message, "size limit") || strstr(message, "size exceeds") || strstr(message, "samples count limit");
    /* Pyroscope's 429 has four causes, and only its message tells them apart. Too many series, and a usage group's
     * quota, refuse some series while others pass. The tenant's rate and quota refuse all alike. */
    bool is_over_series = strstr(message, "series limit exceeded");
    if (status == 413 || (is_invalid && is_too_large))
        answer->kind = ANSWER_TOO_LARGE;
    else if (is_invalid || (status == 429 && (is_over_series || strstr(message, "reached for usage group"))))
        answer->kind = ANSWER_REJECTED;
    answer->is_over_rate = status == 429 && strstr(message, "push rate limit");
    answer->may_concern_profile = answer->kind == ANSWER_TRY_AGAIN &&
                                  (status == 400 || status == 403 || status == 406 || status == 422 || status == 500);
    answer->is_out_of_time = is_invalid && strstr(message, "outside of ingestion window");
    char shown[400];
    text_copy_clean(shown, sizeof shown, message);
    error_set(&answer->error, -EIO, "the server answered %ld (%s)%s", status, shown, cure_for(status));
    cJSON_Delete(json);
}

void sender_post(struct sender *sender, const char *body, struct answer *answer)
{
    const struct libcurl *curl = &sender->curl;
    *answer = (struct answer){.kind = ANSWER_TRY_AGAIN};
    if (set_credentials(sender, &answer->error) < 0)
        return;
    buffer_free(&sender->reply);
    curl->easy_setopt(sender->handle, CURLOPT_POSTFIELDS, body);
    CURLcode code = curl->easy_perform(sender->handle);
    if (code != CURLE_OK) {
        AUTO_FREE char *cause = text_clean(*sender->failure ? sender->failure : curl->easy_strerror(code));
        error_set(&answer->error, -EIO, "%s%s", cause,
                  code == CURLE_PEER_FAILED_VERIFICATION ? "; --push-ca-file names a private authority" : "");
        return;
    }
    long status = 0;
    curl_off_t retry_after = 0;
    curl->easy_getinfo(sender->handle, CURLINFO_RESPONSE_CODE, &status);
    curl->easy_getinfo(sender->handle, CURLINFO_RETRY_AFTER, &retry_after);
    answer->status = status;
    if (retry_after > 0)
        answer->retry_after_ns = (retry_after < INT32_MAX ? retry_after : INT32_MAX) * NS_PER_S;
    /* A sign-in page or a web server's catch-all also answers 200, so a reply in HTML does not count as accepted. */
    const char *reply = sender->reply.data ?: "";
    if (status / 100 == 2 && reply[strspn(reply, " \t\r\n")] != '<')
        answer->kind = ANSWER_ACCEPTED;
    else
        read_refusal(status, reply, answer);
}
