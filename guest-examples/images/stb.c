// stb's libraries are headers, which hold their code too. It is compiled here, once and unchanged.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG

#include <stb_image.h>
#include <stb_image_resize2.h>
#include <stb_image_write.h>
