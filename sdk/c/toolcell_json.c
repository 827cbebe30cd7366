// Reads JSON in place, and quotes strings. The host sends only well-formed JSON, so nothing here
// validates it.
#include "toolcell.h"
#include "toolcell_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

static const tc_json absent = {NULL};

static const char *skip_space(const char *at) {
    return at + strspn(at, SPACE);
}

static const char *skip_string(const char *at) {
    for (at++; *at != '"'; at++) {
        at += *at == '\\';
    }
    return at + 1;
}

// Counts brackets instead of recursing, so depth costs no stack.
static const char *skip_value(const char *at) {
    if (!strchr("\"[{", *at)) {
        return at + strcspn(at, SPACE ",]}");
    }
    int depth = 0;
    do {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at = *at == '"' ? skip_string(at) : at + 1;
    } while (depth > 0);
    return at;
}

tc_type tc_type_of(tc_json value) {
    if (!value.start) {
        return TC_ABSENT;
    }
    switch (*value.start) {
    case 'n':
        return TC_NULL;
    case 't':
    case 'f':
        return TC_BOOLEAN;
    case '"':
        return TC_STRING;
    case '[':
        return TC_ARRAY;
    case '{':
        return TC_OBJECT;
    default:
        return TC_NUMBER;
    }
}

// The first item of an array, or the first key of an object.
static tc_json inside(tc_json container) {
    const char *at = skip_space(container.start + 1);
    return *at == ']' || *at == '}' ? absent : (tc_json){at};
}

tc_json tc_first(tc_json array) {
    return tc_type_of(array) == TC_ARRAY ? inside(array) : absent;
}

// Inside an object, this steps from a key to its value, and from there to the next key.
tc_json tc_next(tc_json item) {
    if (!item.start) {
        return absent;
    }
    const char *at = skip_space(skip_value(item.start));
    return *at == ',' || *at == ':' ? (tc_json){skip_space(at + 1)} : absent;
}

static uint32_t read_hex(const char *at) {
    const char digits[] = {at[0], at[1], at[2], at[3], '\0'};
    return (uint32_t)strtoul(digits, NULL, 16);
}

// Reads the escape at `*at`, or both escapes of a surrogate pair, and moves past it.
static uint32_t read_escape(const char **at) {
    static const char letters[] = "bfnrt\"\\/", meanings[] = "\b\f\n\r\t\"\\/";
    const char *letter = strchr(letters, (*at)[1]);
    if (letter) {
        *at += 2;
        return (uint32_t)meanings[letter - letters];
    }
    uint32_t point = read_hex(*at + 2);
    *at += 6;
    if (point < 0xD800 || point > 0xDFFF) {
        return point;
    }
    uint32_t low = strncmp(*at, "\\u", 2) == 0 ? read_hex(*at + 2) : 0;
    if (point > 0xDBFF || low < 0xDC00 || low > 0xDFFF) {
        return 0xFFFD;
    }
    *at += 6;
    return 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
}

static char *write_utf8(char *out, uint32_t point) {
    static const uint32_t first_marks[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(first_marks[more] | point >> 6 * more);
    while (more--) {
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
    return out;
}

// `nul` is what U+0000 becomes. No character is longer than its escape, so the source's size is enough.
static char *unescape(tc_json string, uint32_t nul, size_t *length) {
    char *text = tc_resize(NULL, (size_t)(skip_string(string.start) - string.start), 1);
    char *out = text;
    for (const char *at = string.start + 1; *at != '"';) {
        if (*at == '\\') {
            uint32_t point = read_escape(&at);
            out = write_utf8(out, point ? point : nul);
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
    *length = (size_t)(out - text);
    return text;
}

static bool string_equals(tc_json string, const char *expected) {
    size_t length;
    char *text = unescape(string, 0, &length);
    bool equal = length == strlen(expected) && memcmp(text, expected, length) == 0;
    free(text);
    return equal;
}

tc_json tc_get(tc_json object, const char *key) {
    if (tc_type_of(object) != TC_OBJECT) {
        return absent;
    }
    for (tc_json name = inside(object); name.start; name = tc_next(tc_next(name))) {
        if (string_equals(name, key)) {
            return tc_next(name);
        }
    }
    return absent;
}

bool tc_boolean(tc_json value, bool fallback) {
    return tc_type_of(value) == TC_BOOLEAN ? *value.start == 't' : fallback;
}

double tc_number(tc_json value, double fallback) {
    return tc_type_of(value) == TC_NUMBER ? strtod(value.start, NULL) : fallback;
}

int64_t tc_integer(tc_json value, int64_t fallback) {
    if (tc_type_of(value) != TC_NUMBER) {
        return fallback;
    }
    // Plain digits are read exactly, which a double cannot do above 2^53.
    char *end;
    int64_t exact = strtoll(value.start, &end, 10);
    if (end == skip_value(value.start)) {
        return exact;
    }
    double number = strtod(value.start, NULL);
    if (number >= 0x1p63 || number <= -0x1p63) {
        return number > 0 ? INT64_MAX : INT64_MIN;
    }
    return (double)(int64_t)number == number ? (int64_t)number : fallback;
}

const char *tc_string(tc_json value, const char *fallback) {
    size_t length;
    return tc_type_of(value) == TC_STRING ? unescape(value, 0xFFFD, &length) : fallback;
}

const char *tc_bytes(tc_json value, size_t *length) {
    *length = 0;
    return tc_type_of(value) == TC_STRING ? unescape(value, 0, length) : NULL;
}

const char *tc_source(tc_json value) {
    return value.start ? tc_copy(value.start, (size_t)(skip_value(value.start) - value.start)) : NULL;
}

const char *tc_quote(const char *text) {
    if (!text) {
        return "null";
    }
    char *quoted = tc_resize(NULL, strlen(text) + 1, strlen("\\u0000"));
    char *out = quoted;
    *out++ = '"';
    for (; *text; text++) {
        if ((unsigned char)*text < ' ') {
            out += sprintf(out, "\\u%04x", (unsigned)*text);
            continue;
        }
        if (*text == '"' || *text == '\\') {
            *out++ = '\\';
        }
        *out++ = *text;
    }
    out = stpcpy(out, "\"");
    return tc_resize(quoted, (size_t)(out - quoted) + 1, 1);
}
