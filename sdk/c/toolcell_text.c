// Allocation, formatting and UTF-8.
#include "toolcell_text.h"
#include "toolcell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *tc_resize(void *memory, size_t count, size_t size) {
    void *resized = count <= SIZE_MAX / size ? realloc(memory, count * size) : NULL;
    if (!resized) {
        abort();
    }
    return resized;
}

char *tc_copy(const void *bytes, size_t length) {
    char *copy = tc_resize(NULL, length + 1, 1);
    if (length) {
        memcpy(copy, bytes, length);
    }
    copy[length] = '\0';
    return copy;
}

char *tc_vformat(const char *format, va_list arguments, size_t *length) {
    char *text;
    int written = vasprintf(&text, format, arguments);
    if (written < 0) {
        abort();
    }
    *length = (size_t)written;
    return text;
}

const char *tc_format(const char *format, ...) {
    size_t length;
    va_list arguments;
    va_start(arguments, format);
    const char *text = tc_vformat(format, arguments, &length);
    va_end(arguments);
    return text;
}

// The length of the character at `text`, or 0 if it is cut short, overlong, a surrogate or too high.
static size_t character_length(const char *text) {
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) {
        return 0;
    }
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    uint32_t point = bytes[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        point = point << 6 | (bytes[i] & 0x3Fu);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < lowest[length] || point > 0x10FFFF || surrogate ? 0 : length;
}

char *tc_valid_utf8(const char *text, size_t *length) {
    const char *end = text + *length;
    size_t invalid = 0;
    for (const char *at = text; at < end;) {
        size_t step = character_length(at);
        invalid += step == 0;
        at += step ? step : 1;
    }
    if (!invalid) {
        return tc_copy(text, *length);
    }

    char *valid = tc_resize(NULL, *length + 1, strlen(TC_REPLACEMENT));
    char *out = valid;
    for (const char *at = text; at < end;) {
        size_t step = character_length(at);
        out = step ? (char *)memcpy(out, at, step) + step : stpcpy(out, TC_REPLACEMENT);
        at += step ? step : 1;
    }
    *out = '\0';
    *length = (size_t)(out - valid);
    return valid;
}
