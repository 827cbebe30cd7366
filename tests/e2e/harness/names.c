// Writes each name that is looked up to the file $LOOKUPS. Those under `.test` lead to loopback, and no other anywhere.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    FILE *log = fopen(getenv("LOOKUPS"), "a");
    fprintf(log, "%s\n", name);
    fclose(log);
    return strstr(name, ".test") ? real("127.0.0.1", service, hints, found) : EAI_NONAME;
}
