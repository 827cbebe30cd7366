# `toolcell build` generates the bindings, then runs this.
SDK ?= ../../sdk/c
SOURCES := images.c stb.c

STB_INCLUDE ?= /usr/include/stb
ifeq ($(wildcard $(STB_INCLUDE)/stb_image_resize2.h),)
  $(error $(STB_INCLUDE) has no stb_image_resize2.h. Run `export $$(../../scripts/c-toolchain)`, \
    or on Debian 13 or later `sudo apt-get install libstb-dev`, or set STB_INCLUDE to a folder of stb's headers)
endif
# The map keeps the builder's paths out of the messages of stb's assertions.
CPPFLAGS += -isystem $(STB_INCLUDE) -ffile-prefix-map=$(STB_INCLUDE)=stb

include $(SDK)/toolcell.mk
