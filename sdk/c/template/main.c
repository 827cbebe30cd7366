#include "toolcell.h"

static void greet(tc_json input, tc_result *result) {
    const char *name = tc_string(tc_get(input, "name"), "");
    tc_text(result, "Hello, %s!", name);
}

// clang-format off
static const char greet_input[] = TC_JSON({
    "type": "object",
    "properties": {"name": {"type": "string", "description": "Who to greet."}},
    "required": ["name"],
    "additionalProperties": false
});
// clang-format on

static const tc_tool tools[] = {
    {
        .name = "greet",
        .description = "Greets someone by name.",
        .kind = TC_QUERY,
        .input_schema = greet_input,
        .handler = greet,
    },
    {0},
};

static const tc_need needs[] = {
    // {.folder = "/data", .reason = "to read your notes"},
    {0},
};

const tc_capability tc_this = {
    .name = "__NAME__",
    .version = "0.1.0",
    .description = "Greetings",
    .tools = tools,
    .needs = needs,
};
