# `toolcell build` generates the bindings, then runs this.
SDK ?= toolcell-sdk
SOURCES := $(wildcard *.c)

include $(SDK)/toolcell.mk
