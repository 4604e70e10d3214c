# The C API, and the .NET and Python packages that hold it. See native/README.md.

CAPI := native/capi
CAPI_SONAME := libverbena.so.1

# Preemption by signal would interrupt the program's system calls, and its signal
# handlers need the stacks of its threads to stay large: see capi/process.c.
CAPI_LDFLAGS := -w -X runtime.godebugDefault=asyncpreemptoff=1,gcshrinkstackoff=1 \
	-extldflags "-Wl,-soname,$(CAPI_SONAME),--version-script,$(CURDIR)/$(CAPI)/libverbena.map"

.PHONY: capi nupkg wheel
capi: ## Build bin/lib/libverbena.so, the C API (needs gcc)
	@mkdir -p $(BIN)/lib $(OBJ)
	CGO_ENABLED=1 go build -tags native -buildmode c-shared -ldflags '$(CAPI_LDFLAGS)' -o $(OBJ)/libverbena.so ./$(CAPI)
	@install -C -m 644 $(OBJ)/libverbena.so $(BIN)/lib/$(CAPI_SONAME)
	@ln -sf $(CAPI_SONAME) $(BIN)/lib/libverbena.so

nupkg: capi ## Pack the .NET binding into bin/nupkg (needs the .NET 10 SDK)
	dotnet pack native/dotnet/Verbena --disable-build-servers --artifacts-path $(OBJ)/dotnet -o $(BIN)/nupkg \
		-p:VerbenaLibrary='$(abspath $(BIN))/lib/$(CAPI_SONAME)'

wheel: capi ## Pack the Python package into bin/wheel (needs Python 3.11)
	@rm -rf $(BIN)/wheel && mkdir -p $(BIN)/wheel
	python3 native/python/build_wheel.py $(BIN)/lib/$(CAPI_SONAME) $(BIN)/wheel
