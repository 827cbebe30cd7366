// Lets an agent look at the images in a folder, through stb's decoders.
//
// An image decoder in C is code that one wants to reuse, but not to trust with a stranger's file.
// Here a file that corrupts its memory reaches one call's instance and one read-only folder.
#include "toolcell.h"

#include <errno.h>
#include <stb_image.h>
#include <stb_image_resize2.h>
#include <stb_image_write.h>
#include <stdio.h>
#include <string.h>

#define FOLDER "/images"

enum {
    DEFAULT_SIZE = 256,
    RGBA = 4,
};

typedef struct {
    int width;
    int height;
} dimensions;

// Opens the file that the input names, or fails the call and returns NULL.
static FILE *open_image(tc_json input, tc_result *result) {
    const char *path = tc_string(tc_get(input, "path"), "");
    FILE *file = fopen(*path == '/' ? path : tc_format(FOLDER "/%s", path), "rb");
    if (file) {
        return file;
    }
    if (errno == ENOENT) {
        tc_fail(result, "not_found", "there is no `%s` in " FOLDER ". Check the path.", path);
    } else if (errno == EPERM || errno == EACCES) {
        tc_fail(result, "denied", "this tool was not granted `%s`. Name a file in " FOLDER ".", path);
    } else {
        tc_fail(result, "error", "cannot open `%s`: %s", path, strerror(errno));
    }
    return NULL;
}

static void fail_to_decode(tc_result *result) {
    tc_fail(result, "bad_image", "the file cannot be read as an image: %s", stbi_failure_reason());
}

static void info(tc_json input, tc_result *result) {
    FILE *file = open_image(input, result);
    if (!file) {
        return;
    }
    int width, height, channels;
    if (!stbi_info_from_file(file, &width, &height, &channels)) {
        fail_to_decode(result);
        return;
    }
    tc_structured(result, "{\"width\": %d, \"height\": %d, \"channels\": %d}", width, height, channels);
}

static int scale(int side, int size, int longest) {
    int scaled = (int)(((int64_t)side * size + longest / 2) / longest);
    return scaled > 0 ? scaled : 1;
}

// Shrinks to fit a square, and never enlarges.
static dimensions fit(dimensions image, int size) {
    int longest = image.width > image.height ? image.width : image.height;
    if (longest <= size) {
        return image;
    }
    return (dimensions){scale(image.width, size, longest), scale(image.height, size, longest)};
}

// stb calls this once, with the whole file.
static void add_png(void *result, void *data, int size) {
    tc_image(result, "image/png", data, (size_t)size);
}

static void thumbnail(tc_json input, tc_result *result) {
    FILE *file = open_image(input, result);
    if (!file) {
        return;
    }

    tc_progress(0, 3, "decoding");
    dimensions from;
    const unsigned char *pixels = stbi_load_from_file(file, &from.width, &from.height, NULL, RGBA);
    if (!pixels) {
        fail_to_decode(result);
        return;
    }

    tc_progress(1, 3, "resizing");
    dimensions to = fit(from, (int)tc_integer(tc_get(input, "size"), DEFAULT_SIZE));
    pixels = stbir_resize_uint8_srgb(pixels, from.width, from.height, 0, NULL, to.width, to.height, 0, STBIR_RGBA);

    tc_progress(2, 3, "encoding");
    tc_text(result, "%dx%d, shown at %dx%d", from.width, from.height, to.width, to.height);
    if (!pixels || !stbi_write_png_to_func(add_png, result, to.width, to.height, RGBA, pixels, 0)) {
        tc_fail(result, "too_large", "there is not enough memory for this thumbnail. Ask for a smaller size.");
    }
}

// clang-format off
static const char info_input[] = TC_JSON({
    "type": "object",
    "properties": {"path": {"type": "string", "description": "A file in /images, such as trips/rome.jpg."}},
    "required": ["path"],
    "additionalProperties": false
});

static const char info_output[] = TC_JSON({
    "type": "object",
    "properties": {
        "width": {"type": "integer"},
        "height": {"type": "integer"},
        "channels": {"type": "integer", "description": "1 grey, 2 grey and alpha, 3 RGB, 4 RGBA."}
    },
    "required": ["width", "height", "channels"]
});

static const char thumbnail_input[] = TC_JSON({
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "A file in /images, such as trips/rome.jpg."},
        "size": {
            "type": "integer", "minimum": 1, "maximum": 768, "default": 256,
            "description": "The most pixels on either side."
        }
    },
    "required": ["path"],
    "additionalProperties": false
});
// clang-format on

static const tc_tool tools[] = {
    {
        .name = "info",
        .description = "Gives an image's size in pixels, and its number of channels, without decoding it.",
        .kind = TC_QUERY,
        .input_schema = info_input,
        .output_schema = info_output,
        .handler = info,
    },
    {
        .name = "thumbnail",
        .description = "Shows a JPEG, PNG, GIF, BMP, PSD, TGA, HDR or PNM image as a small PNG.",
        .kind = TC_QUERY,
        .input_schema = thumbnail_input,
        .handler = thumbnail,
    },
    {0},
};

static const tc_need needs[] = {
    {.folder = FOLDER, .reason = "to read the images that you ask about"},
    {0},
};

const tc_capability tc_this = {
    .name = "images",
    .version = "0.1.0",
    .description = "Sizes and thumbnails of the images in a folder",
    .tools = tools,
    .needs = needs,
};
