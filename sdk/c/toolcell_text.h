// What the SDK's own files share.
#ifndef TOOLCELL_TEXT_H
#define TOOLCELL_TEXT_H

#include <stdarg.h>
#include <stddef.h>

// U+FFFD, in UTF-8.
#define TC_REPLACEMENT "\xEF\xBF\xBD"

// As realloc for `count` items, but aborts instead of failing.
void *tc_resize(void *memory, size_t count, size_t size);

// A copy with a NUL after it.
char *tc_copy(const void *bytes, size_t length);

char *tc_vformat(const char *format, va_list arguments, size_t *length) __attribute__((format(printf, 1, 0)));

// A copy in which each byte that is not part of a UTF-8 character has become U+FFFD. The text must
// have a NUL after it. Updates `length`.
char *tc_valid_utf8(const char *text, size_t *length);

#endif
