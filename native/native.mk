# The libraries that verbena run gives to programs. See native/README.md.

LIBS := $(BIN)/lib/verbena
OBJ := $(BIN)/obj
FRONT := native/front

CFLAGS ?= -O2 -g
NATIVE_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror $(CFLAGS) -I$(OBJ) $(LDFLAGS)
FRONT_CC = $(NATIVE_CC) -fPIC -shared \
	-Wl,-z,defs,-z,nodelete,-soname,$(@F),--version-script,$(filter %.map,$^) -o $@ $(filter %.c %.so.1,$^)
FRONT_HEADERS := $(wildcard $(FRONT)/*.h) $(OBJ)/libverbena-engine.h

STAND_INS := libibverbs librdmacm libmlx5 libefa

.PHONY: native engine
native: $(STAND_INS:%=$(LIBS)/%.so) $(LIBS)/print-sysfs ## Build the libraries for verbena run (needs gcc and rdma-core's headers)

# Go preempts by signal, which would interrupt the program's own system calls.
engine:
	@mkdir -p $(LIBS) $(OBJ)
	CGO_ENABLED=1 go build -tags native -buildmode c-shared -ldflags '-w -X runtime.godebugDefault=asyncpreemptoff=1' \
		-o $(OBJ)/libverbena-engine.so ./native/engine
	@install -C -m 644 $(OBJ)/libverbena-engine.so $(LIBS)

$(OBJ)/libverbena-engine.h: engine ;

# A program does not load unless every version that it names exists, even an empty one.
empty_versions = printf '$(1)%s {};\n' $(2)

$(OBJ)/libibverbs.map: $(FRONT)/libibverbs.map | engine
	@{ cat $<; $(call empty_versions,IBVERBS_PRIVATE_,{25..99}); } >$@

$(LIBS)/libibverbs.so.1: $(wildcard $(FRONT)/*.c $(FRONT)/sysfs/*.[ch]) $(OBJ)/libibverbs.map $(FRONT_HEADERS)
	$(FRONT_CC) -ldl -pthread

$(LIBS)/print-sysfs: $(FRONT)/sysfs/print/main.c $(LIBS)/libibverbs.so.1 $(FRONT_HEADERS)
	$(NATIVE_CC) -Wl,-rpath,'$$ORIGIN' -o $@ $(filter %.c %.so.1,$^)

$(LIBS)/librdmacm.so.1: $(wildcard $(FRONT)/rdmacm/*.[ch]) $(FRONT)/rdmacm/librdmacm.map \
		$(LIBS)/libibverbs.so.1 $(FRONT_HEADERS)
	$(FRONT_CC) -I$(FRONT) -pthread

$(OBJ)/libmlx5.map: $(FRONT)/makers/mlx5.map | engine
	@{ cat $<; $(call empty_versions,MLX5_1.,{26..49}); } >$@

$(OBJ)/libefa.map: $(FRONT)/makers/efa.map | engine
	@{ cat $<; $(call empty_versions,EFA_1.,{8..19}); } >$@

$(LIBS)/libmlx5.so.1 $(LIBS)/libefa.so.1: $(LIBS)/lib%.so.1: $(FRONT)/makers/%.c $(OBJ)/lib%.map $(LIBS)/libibverbs.so.1
	$(FRONT_CC)

# Some programs load a library by its development name.
$(LIBS)/%.so: $(LIBS)/%.so.1
	@ln -sf $(<F) $@
