#include "daemon/serve/tcp.h"

#include "util/memory.h"
#include "util/setting.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <string.h>

enum {
    MAX_PEM_SIZE = 1 << 20,
};

int tcp_address_parse(union tcp_address *address, const char *text, struct error *error)
{
    const char *colon = strrchr(text, ':');
    AUTO_FREE char *host = xasprintf("%.*s", colon ? (int)(colon - text) : 0, text);
    size_t length = strlen(host);
    uint32_t port;
    bool is_valid = setting_parse_number(colon ? colon + 1 : text, 0, UINT16_MAX, &port, NULL) == 0;
    if (is_valid && length > 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        *address = (union tcp_address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
        is_valid = inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    } else if (is_valid) {
        *address = (union tcp_address){.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
        const char *number = length == 0 || strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
        is_valid = inet_pton(AF_INET, number, &address->v4.sin_addr) == 1;
    }
    if (!is_valid)
        return error_set(error, -EINVAL,
                         "'%.60s' is not an IP address and a port; write 127.0.0.1:8710, [::1]:8710 or off", text);
    return 0;
}

bool tcp_address_is_loopback(const union tcp_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *tcp_address_format(const union tcp_address *address, const char *host)
{
    char number[INET6_ADDRSTRLEN];
    bool is_v6 = address->any.sa_family == AF_INET6;
    unsigned port = ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port);
    if (host && (is_v6 ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr) : address->v4.sin_addr.s_addr == INADDR_ANY))
        return xasprintf("%s:%u", host, port);
    if (is_v6)
        return xasprintf("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, number, sizeof number), port);
    return xasprintf("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, number, sizeof number), port);
}

int tcp_listen(union tcp_address *address, struct error *error)
{
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    AUTO_CLOSE int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 && getsockname(fd, &address->any, &size) == 0)
        return take_fd(&fd);
    int code = errno;
    AUTO_FREE char *text = tcp_address_format(address, NULL);
    return error_set(error, -code, "cannot listen on %s: %s; give another address with --listen, or --listen off", text,
                     strerror(code));
}

static int read_pem(struct buffer *text, const char *path, const char *flag, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : buffer_read(text, fd, MAX_PEM_SIZE);
    return result < 0 ? error_set(error, result, "cannot read %s %s: %s", flag, path, strerror(-result)) : 0;
}

int tls_keys_load(struct tls_keys *keys, const char *certificate_path, const char *key_path, struct error *error)
{
    int result = read_pem(&keys->certificate, certificate_path, "--tls-cert", error);
    if (result < 0 || (result = read_pem(&keys->key, key_path, "--tls-key", error)) < 0)
        return result;

    gnutls_datum_t certificate = {(unsigned char *)keys->certificate.data, keys->certificate.size};
    gnutls_datum_t key = {(unsigned char *)keys->key.data, keys->key.size};
    gnutls_certificate_credentials_t trial;
    result = gnutls_certificate_allocate_credentials(&trial);
    if (result >= 0) {
        result = gnutls_certificate_set_x509_key_mem(trial, &certificate, &key, GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(trial);
    }
    if (result < 0)
        return error_set(error, -EINVAL, "%s and %s are not a PEM certificate and its unencrypted key: %s",
                         certificate_path, key_path, gnutls_strerror(result));
    return 0;
}

void tls_keys_free(struct tls_keys *keys)
{
    buffer_free(&keys->certificate);
    buffer_free(&keys->key);
}
