// Names lead only where $HOSTS says, as in "a.test=127.0.0.1 a.test=::1", and connections only to loopback.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = hints ? hints->ai_socktype : 0};
    if (real(name, service, &numeric, found) == 0) {
        return 0;
    }
    *found = NULL;
    struct addrinfo **last = found;
    char host[256], address[64];
    int length;
    for (const char *rest = getenv("HOSTS"); rest && sscanf(rest, " %255[^=]=%63s%n", host, address, &length) == 2;
         rest += length) {
        if (name && strcmp(host, name) == 0 && real(address, service, &numeric, last) == 0) {
            while (*last) {
                last = &(*last)->ai_next;
            }
        }
    }
    return *found ? 0 : EAI_NONAME;
}

int connect(int socket, __CONST_SOCKADDR_ARG to, socklen_t length) {
    __typeof__(connect) *real = dlsym(RTLD_NEXT, "connect");
    int family = to.__sockaddr__->sa_family;
    if ((family == AF_INET && ntohl(to.__sockaddr_in__->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET) ||
        (family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&to.__sockaddr_in6__->sin6_addr))) {
        errno = ENETUNREACH;
        return -1;
    }
    return real(socket, to, length);
}
