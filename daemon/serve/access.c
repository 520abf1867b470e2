#include "daemon/serve/access.h"

#include "daemon/serve/routes.h"
#include "daemon/serve/tokens.h"
#include "util/clock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/gnutls.h>

static char *name_in(const char *host)
{
    if (host[0] == '[')
        return xasprintf("%.*s", (int)strcspn(host + 1, "]"), host + 1);
    size_t length = strcspn(host, ":");
    return xasprintf("%.*s", (int)(length && host[length - 1] == '.' ? length - 1 : length), host);
}

static bool is_in_list(const char *name, const char *list)
{
    AUTO_FREE char *names = xstrdup(list);
    for (char *rest = names; rest && *name;) {
        if (strcasecmp(strsep(&rest, ","), name) == 0)
            return true;
    }
    return false;
}

/* Guards against DNS rebinding, in which a page reaches the daemon under its own origin through a name that its owner
 * points at this host. That cannot be done with an IP address, so every address passes. So does any port, for the sake
 * of tunnels. */
static bool is_our_name(const struct service *service, const char *name, bool on_socket)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1)
        return true;
    /* Clients of a Unix socket make a name up. */
    if (on_socket && !strchr(name, '.'))
        return true;
    return strcasecmp(name, "localhost") == 0 || strcasecmp(name, service->host) == 0 ||
           is_in_list(name, service->allowed_hosts);
}

int access_check_site(const struct service *service, const char *host, const char *origin, bool on_socket,
                      struct error *error)
{
    AUTO_FREE char *name = host ? name_in(host) : NULL;
    if (name && !is_our_name(service, name, on_socket))
        return error_set(error, -EPERM,
                         "the daemon does not answer to the name '%.100s'; use its address, or start it with "
                         "--allow-host and that name",
                         name);
    /* The scheme may differ from ours behind a proxy that ends TLS. */
    const char *authority = origin ? strstr(origin, "://") : NULL;
    if (origin && (!authority || !host || strcasecmp(authority + strlen("://"), host) != 0))
        return error_set(
            error, -EPERM,
            "requests from the page at '%.100s' are refused; a proxy must pass the Host header on unchanged", origin);
    return 0;
}

static char *word_after(const char *scheme, const char *header)
{
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    const char *start = header + strlen(scheme) + strspn(header + strlen(scheme), " ");
    return xasprintf("%.*s", (int)strcspn(start, " \t"), start);
}

/* `go tool pprof` can send a token only as the password in a URL, which becomes Basic authentication. A browser never
 * sends that by itself, since no reply asks for it. */
static char *basic_password(const char *header)
{
    AUTO_FREE char *encoded = word_after("Basic ", header);
    gnutls_datum_t pair;
    if (!encoded || gnutls_base64_decode2(&(gnutls_datum_t){(unsigned char *)encoded, strlen(encoded)}, &pair) < 0)
        return NULL;
    const unsigned char *colon = pair.size ? memchr(pair.data, ':', pair.size) : NULL;
    char *password = colon ? xasprintf("%.*s", (int)(pair.data + pair.size - colon - 1), colon + 1) : NULL;
    gnutls_free(pair.data);
    return password;
}

int access_check_token(struct request *request)
{
    const char *header = request_header(request, "Authorization");
    AUTO_FREE char *token = word_after("Bearer ", header);
    if (!token && strcmp(request->path, "/debug/pprof/profile") == 0)
        token = basic_password(header);
    if (!token)
        return error_set(&request->error, -EKEYREJECTED,
                         "a token is needed; get one with 'st-spyctl open' on the daemon's host, and send it as "
                         "'Authorization: Bearer TOKEN'");
    struct token_claims claims;
    int result = tokens_verify(request->service->tokens, token, unix_ns() / NS_PER_S, &claims, &request->error);
    if (result == 0)
        request->caller = (struct caller){.uid = claims.uid, .read_only = claims.read_only};
    return result;
}

int access_check_route(struct request *request)
{
    if (request->route->access == ROUTE_SOCKET_ONLY && !request->caller.on_socket)
        return error_set(&request->error, -EPERM, "this route works only on the daemon's Unix socket");
    if (request->caller.read_only && strcmp(request->route->method, "GET") != 0)
        return error_set(&request->error, -EPERM,
                         "this token is read-only; use GET /api/v1/profile?seconds=N, or another token");
    return 0;
}
