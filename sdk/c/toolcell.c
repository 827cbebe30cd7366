// Joins `tc_this` to the generated bindings. They free whatever an export returns, so all of it is a copy.
#include "toolcell.h"
#include "capability.h"
#include "toolcell_text.h"

#include <stdlib.h>
#include <string.h>

typedef exports_toolcell_capability_provider_content_t wit_content;
typedef exports_toolcell_capability_provider_failure_t wit_failure;
typedef exports_toolcell_capability_provider_kind_t wit_kind;
typedef exports_toolcell_capability_provider_manifest_t wit_manifest;
typedef exports_toolcell_capability_provider_media_t wit_media;
typedef exports_toolcell_capability_provider_output_t wit_output;
typedef exports_toolcell_capability_provider_tool_t wit_tool;

struct tc_result {
    wit_output output;
    wit_failure failure;
    bool failed;
    bool retryable;
    capability_string_t details;
};

// Sets an `option<json>` of the bindings to some text, or to none for NULL.
#define SET_OPTION(option, text)                                                                                       \
    do {                                                                                                               \
        const char *value = (text);                                                                                    \
        (option).is_some = value != NULL;                                                                              \
        (option).val = to_wit(value);                                                                                  \
    } while (0)

// Sets a string of the bindings from the `format` and `...` of the function that it stands in.
#define SET_FORMATTED(string, format)                                                                                  \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        char *formatted = tc_vformat(format, arguments, &(string).len);                                                \
        va_end(arguments);                                                                                             \
        (string).ptr = (uint8_t *)tc_valid_utf8(formatted, &(string).len);                                             \
        free(formatted);                                                                                               \
    } while (0)

// A string that is not UTF-8 would trap on its way to the host.
static capability_string_t to_wit(const char *text) {
    size_t length = text ? strlen(text) : 0;
    char *valid = tc_valid_utf8(text ? text : "", &length);
    return (capability_string_t){(uint8_t *)valid, length};
}

static char *from_wit(capability_string_t string) {
    return tc_copy(string.ptr, string.len);
}

static tc_json json_from_wit(capability_string_t string) {
    const char *text = from_wit(string);
    return (tc_json){text + strspn(text, " \t\r\n")};
}

static void add_content(tc_result *result, wit_content block) {
    size_t count = ++result->output.content.len;
    result->output.content.ptr = tc_resize(result->output.content.ptr, count, sizeof block);
    result->output.content.ptr[count - 1] = block;
}

static wit_media media(const char *mime_type, const void *data, size_t size) {
    return (wit_media){.mime_type = to_wit(mime_type), .data = {(uint8_t *)tc_copy(data, size), size}};
}

void tc_text(tc_result *result, const char *format, ...) {
    wit_content block = {.tag = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_CONTENT_TEXT};
    SET_FORMATTED(block.val.text, format);
    add_content(result, block);
}

void tc_image(tc_result *result, const char *mime_type, const void *data, size_t size) {
    wit_content block = {.tag = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_CONTENT_IMAGE};
    block.val.image = media(mime_type, data, size);
    add_content(result, block);
}

void tc_audio(tc_result *result, const char *mime_type, const void *data, size_t size) {
    wit_content block = {.tag = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_CONTENT_AUDIO};
    block.val.audio = media(mime_type, data, size);
    add_content(result, block);
}

void tc_structured(tc_result *result, const char *format, ...) {
    result->output.structured.is_some = true;
    SET_FORMATTED(result->output.structured.val, format);
}

void tc_fail(tc_result *result, const char *code, const char *format, ...) {
    result->failed = true;
    result->failure.code = to_wit(code);
    SET_FORMATTED(result->failure.message, format);
}

void tc_retryable(tc_result *result) {
    result->retryable = true;
}

void tc_details(tc_result *result, const char *format, ...) {
    SET_FORMATTED(result->details, format);
}

tc_caller tc_get_caller(void) {
    toolcell_capability_host_call_t call;
    toolcell_capability_host_context(&call);

    const char **scopes = tc_resize(NULL, call.scopes.len + 1, sizeof *scopes);
    for (size_t i = 0; i < call.scopes.len; i++) {
        scopes[i] = from_wit(call.scopes.ptr[i]);
    }
    scopes[call.scopes.len] = NULL;

    tc_json extras = call.extras.is_some ? json_from_wit(call.extras.val) : (tc_json){NULL};
    tc_caller caller = {
        .account = call.account.is_some ? from_wit(call.account.val) : NULL,
        .tenant = call.tenant.is_some ? from_wit(call.tenant.val) : NULL,
        .scopes = scopes,
        .request_id = tc_string(tc_get(extras, "request_id"), NULL),
        .remaining_ms = tc_integer(tc_get(extras, "remaining_ms"), INT64_MAX),
    };
    toolcell_capability_host_call_free(&call);
    return caller;
}

void tc_progress(double done, double total, const char *message) {
    capability_string_t text = to_wit(message);
    toolcell_capability_host_progress(done, total > 0 ? &total : NULL, message ? &text : NULL);
    free(text.ptr);
}

static const char *need_json(const tc_need *need) {
    const char *reason = tc_quote(need->reason ? need->reason : "");
    if (need->folder) {
        return tc_format("{\"kind\": \"folder\", \"guest\": %s, \"write\": %s, \"reason\": %s}", tc_quote(need->folder),
                         need->write ? "true" : "false", reason);
    }
    if (need->secret) {
        return tc_format("{\"kind\": \"secret\", \"name\": %s, \"reason\": %s}", tc_quote(need->secret), reason);
    }
    return need->json;
}

static const char *manifest_extras(void) {
    const char *needs = "";
    for (const tc_need *need = tc_this.needs; need && (need->folder || need->secret || need->json); need++) {
        needs = tc_format("%s%s%s", needs, *needs ? ", " : "", need_json(need));
    }
    return tc_format("{\"name\": %s, \"version\": %s, \"needs\": [%s]}", tc_quote(tc_this.name),
                     tc_quote(tc_this.version), needs);
}

static wit_tool describe_tool(const tc_tool *tool) {
    static const wit_kind kinds[] = {
        [TC_QUERY] = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_KIND_QUERY,
        [TC_ACTION] = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_KIND_ACTION,
        [TC_JOB] = EXPORTS_TOOLCELL_CAPABILITY_PROVIDER_KIND_JOB,
    };
    static const char no_arguments[] = "{\"type\": \"object\", \"properties\": {}, \"additionalProperties\": false}";
    wit_tool described = {
        .name = to_wit(tool->name),
        .description = to_wit(tool->description),
        .kind = kinds[tool->kind],
        .destructive = tool->destructive,
        .input_schema = to_wit(tool->input_schema ? tool->input_schema : no_arguments),
    };
    SET_OPTION(described.output_schema, tool->output_schema);
    SET_OPTION(described.extras, tool->title ? tc_format("{\"title\": %s}", tc_quote(tool->title)) : NULL);
    return described;
}

void exports_toolcell_capability_provider_describe(wit_manifest *manifest) {
    *manifest = (wit_manifest){.description = to_wit(tc_this.description)};
    for (const tc_tool *tool = tc_this.tools; tool->name; tool++) {
        manifest->tools.ptr = tc_resize(manifest->tools.ptr, manifest->tools.len + 1, sizeof(wit_tool));
        manifest->tools.ptr[manifest->tools.len++] = describe_tool(tool);
    }
    SET_OPTION(manifest->extras, manifest_extras());
}

static const char *failure_extras(const tc_result *result) {
    const char *retryable = result->retryable ? "true" : "false";
    if (!result->details.len) {
        return tc_format("{\"retryable\": %s}", retryable);
    }
    return tc_format("{\"retryable\": %s, \"details\": %s}", retryable, from_wit(result->details));
}

static void run(const char *name, tc_json input, tc_result *result) {
    for (const tc_tool *tool = tc_this.tools; tool->name; tool++) {
        if (tool->handler && strcmp(tool->name, name) == 0) {
            tool->handler(input, result);
            return;
        }
    }
    tc_fail(result, "unknown_tool", "there is no handler for `%s`", name);
}

bool exports_toolcell_capability_provider_invoke(capability_string_t *name, capability_string_t *input,
                                                 wit_output *output, wit_failure *failure) {
    tc_json arguments = json_from_wit(*input);
    capability_string_free(input);

    tc_result result = {0};
    run(from_wit(*name), arguments, &result);
    if (result.failed) {
        *failure = result.failure;
        SET_OPTION(failure->extras, failure_extras(&result));
        return false;
    }
    *output = result.output;
    return true;
}
