# Builds component.wasm from SOURCES, the SDK and the bindings that `toolcell build` generates.
# Before including this, a Makefile sets SOURCES, and may add to CPPFLAGS, CFLAGS, LDFLAGS and LDLIBS.

BINDINGS := build/bindings
TARGET := --target=wasm32-wasip2

ifneq ($(WASI_SDK_PATH),)
  CLANG := $(WASI_SDK_PATH)/bin/clang
  ifeq ($(wildcard $(CLANG)),)
    $(error $(CLANG) is missing. Set WASI_SDK_PATH to the folder of wasi-sdk 22 or later, or unset it)
  endif
else
  OR_WASI_SDK := or unpack a release of wasi-sdk, 22 or later, and set WASI_SDK_PATH to its folder

  ifeq ($(CLANG),)
    CLANG := $(shell command -v clang-19 || command -v clang)
  endif
  ifeq ($(shell command -v "$(CLANG)"),)
    $(error clang is missing. Run `sudo apt-get install clang-19 libclang-rt-19-dev-wasm32`, $(OR_WASI_SDK))
  endif

  WASI_SYSROOT ?= /usr
  ifeq ($(wildcard $(WASI_SYSROOT)/lib/wasm32-wasip2/libc.a),)
    $(error $(WASI_SYSROOT) has no wasi-libc for wasm32-wasip2. On Debian 13 or later run \
      `sudo apt-get install wasi-libc`; on Debian 12 run `export $$(scripts/c-toolchain)` in Toolcell's source; \
      $(OR_WASI_SDK))
  endif

  # Debian keeps the builtins where clang looks for wasip1's, but not for wasip2's.
  RESOURCES := $(shell $(CLANG) -print-resource-dir)
  BUILTINS := $(firstword $(wildcard $(RESOURCES)/lib/wasm32-unknown-wasip2/libclang_rt.builtins.a \
    $(RESOURCES)/lib/wasi/libclang_rt.builtins-wasm32.a))
  ifeq ($(BUILTINS),)
    $(error clang's wasm32 builtins are missing. \
      Run `sudo apt-get install libclang-rt-$(notdir $(RESOURCES))-dev-wasm32`, $(OR_WASI_SDK))
  endif

  RUST_TOOLS := $(dir $(shell rustc --print target-libdir 2>/dev/null))bin
  ifeq ($(wildcard $(RUST_TOOLS)/wasm-component-ld),)
    $(error wasm-component-ld, which comes with Rust, is missing. Run `rustup default stable`, $(OR_WASI_SDK))
  endif

  TARGET += --sysroot=$(WASI_SYSROOT)
  LINKER := -fuse-ld=$(RUST_TOOLS)/wasm-component-ld -B$(RUST_TOOLS)/gcc-ld
  SYSTEM_LIBRARIES := -nodefaultlibs -lc $(BUILTINS)
endif

ALL_SOURCES := $(SOURCES) $(wildcard $(SDK)/*.c)
COMPILE := $(CLANG) $(TARGET) -std=gnu17 -D_GNU_SOURCE -O2 -Wall -Wextra -Wno-unused-parameter \
  -I$(SDK) -isystem $(BINDINGS) $(CPPFLAGS) $(CFLAGS)

# With the stack first in memory, an overflow traps instead of overwriting data.
LINK := -mexec-model=reactor $(LINKER) -Wl,--stack-first,-z,stack-size=1048576,--strip-debug $(LDFLAGS)

# An object's name is its source's path, flattened, so that it stays in build/ wherever the source is.
object = build/objects/$(subst /,-,$(1:.c=.o))
OBJECTS := $(foreach source,$(ALL_SOURCES) $(BINDINGS)/capability.c,$(call object,$(source)))

.DELETE_ON_ERROR:
.DEFAULT_GOAL := component.wasm

component.wasm: $(OBJECTS) $(BINDINGS)/capability_component_type.o
	@echo "Linking $@"
	@$(CLANG) $(TARGET) $(LINK) $^ $(LDLIBS) $(SYSTEM_LIBRARIES) -o $@

define compile
$(call object,$(1)): $(1) $(BINDINGS)/capability.h $(MAKEFILE_LIST)
	@echo "Compiling $$<"
	@mkdir -p $$(@D)
	@$$(COMPILE) $(2) -MD -MP -c $$< -o $$@
endef
$(foreach source,$(ALL_SOURCES),$(eval $(call compile,$(source))))
$(eval $(call compile,$(BINDINGS)/capability.c,-w))

$(addprefix $(BINDINGS)/,capability.h capability.c capability_component_type.o):
	$(error $@ is missing. Run `toolcell build`, which generates the bindings and then runs make)

.PHONY: check clean

# Fails on any warning.
check: $(BINDINGS)/capability.h
	@$(COMPILE) -Werror -fsyntax-only $(ALL_SOURCES)

clean:
	rm -rf build/objects component.wasm

-include $(OBJECTS:.o=.d)
