// Write a Toolcell capability as a table of C functions: define `tc_this`, at the end of this file.
//
// Every call runs in a fresh instance that is thrown away afterwards, so nothing that these
// functions return has to be freed. They copy what they are given, and abort when memory runs out.
#ifndef TOOLCELL_H
#define TOOLCELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TC_PRINTF(position) __attribute__((format(printf, position, position + 1)))

// Reading JSON

// Turns JSON into a string literal, so that a schema needs no backslashes.
#define TC_JSON(...) #__VA_ARGS__

// A value inside the JSON that the host sent, which is always well formed. It may be absent, and
// every function accepts that, so look-ups can be chained.
typedef struct {
    const char *start;
} tc_json;

typedef enum {
    TC_ABSENT,
    TC_NULL,
    TC_BOOLEAN,
    TC_NUMBER,
    TC_STRING,
    TC_ARRAY,
    TC_OBJECT,
} tc_type;

tc_type tc_type_of(tc_json value);

// An object's member.
tc_json tc_get(tc_json object, const char *key);

// An array's items: `for (tc_json item = tc_first(array); item.start; item = tc_next(item))`.
tc_json tc_first(tc_json array);
tc_json tc_next(tc_json item);

// These give the fallback when the value is absent or of another type.
bool tc_boolean(tc_json value, bool fallback);
double tc_number(tc_json value, double fallback);
// Also reads 2.0 and 2e3, which JSON Schema counts as integers. Too large a value is clamped.
int64_t tc_integer(tc_json value, int64_t fallback);
// UTF-8. A U+0000, which would cut the string short, becomes U+FFFD.
const char *tc_string(tc_json value, const char *fallback);

// A string exactly, U+0000 included, or NULL for any other value.
const char *tc_bytes(tc_json value, size_t *length);

// A value's JSON text, or NULL if it is absent.
const char *tc_source(tc_json value);

// Writing JSON

// A JSON string with its quotes, or `null` for NULL.
const char *tc_quote(const char *text);

// As sprintf, into a new string.
const char *tc_format(const char *format, ...) TC_PRINTF(1);

// Results. In all text, bytes that are not UTF-8 become U+FFFD.

typedef struct tc_result tc_result;

// Each of these adds a content block.
void tc_text(tc_result *result, const char *format, ...) TC_PRINTF(2);
void tc_image(tc_result *result, const char *mime_type, const void *data, size_t size);
void tc_audio(tc_result *result, const char *mime_type, const void *data, size_t size);

// Sets the structured output, which is JSON. Pass strings through `tc_quote`.
void tc_structured(tc_result *result, const char *format, ...) TC_PRINTF(2);

// Makes the call a failure once the handler returns, whatever else it added. `code` is a short word
// for programs, such as `not_found`. Say in the message what to do about it.
void tc_fail(tc_result *result, const char *code, const char *format, ...) TC_PRINTF(3);
// For a failure: the same call may succeed later.
void tc_retryable(tc_result *result);
// For a failure: data for programs, as JSON.
void tc_details(tc_result *result, const char *format, ...) TC_PRINTF(2);

// The call

typedef struct {
    const char *account;       // NULL for an anonymous caller
    const char *tenant;        // or NULL
    const char *const *scopes; // ends with NULL
    const char *request_id;    // or NULL
    int64_t remaining_ms;      // until the call times out
} tc_caller;

tc_caller tc_get_caller(void);

// `total` is 0 when unknown, and `message` may be NULL.
void tc_progress(double done, double total, const char *message);

// The capability

// What a call may do. The host enforces it.
typedef enum {
    TC_QUERY,  // reads only
    TC_ACTION, // may write, and answers within the call
    TC_JOB,    // may write, may run long, and can run as a task
} tc_kind;

typedef struct {
    const char *name;
    const char *title; // optional, for people
    const char *description;
    tc_kind kind;
    bool destructive;
    const char *input_schema;  // optional for a tool without arguments
    const char *output_schema; // optional; describes what `tc_structured` sets
    // The input has passed its schema.
    void (*handler)(tc_json input, tc_result *result);
} tc_tool;

// Something that `toolcell add` shows, with its reason, and offers to grant. It grants nothing.
// Set one of `folder`, `secret` and `json`.
typedef struct {
    const char *folder; // the path at which the tool sees it
    bool write;
    const char *secret; // a name for `getenv`
    const char *reason;
    const char *json; // a need of another kind, whole, with its reason
} tc_need;

typedef struct {
    const char *name;    // optional
    const char *version; // optional
    const char *description;
    const tc_tool *tools; // ends with {0}
    const tc_need *needs; // optional; ends with {0}
} tc_capability;

// Define this once.
extern const tc_capability tc_this;

#endif
