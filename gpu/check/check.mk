# The checks that need a GPU, packed so that they can run on a machine without Go. See docs/gpu.md.

GPU_CHECK := $(BIN)/gpu-check

.PHONY: gpu-check gpu-check-archive
gpu-check: gpu-check-archive ## Run every check that needs an NVIDIA GPU (needs PyTorch for NCCL and tensors)
	$(GPU_CHECK)/run $(BIN)/gpu-check-logs

gpu-check-archive: native wheel ## Pack those checks into bin/gpu-check.tar.gz, for another machine
	@rm -rf $(GPU_CHECK) && mkdir -p $(GPU_CHECK)/lib
	CGO_ENABLED=0 go build $(VCS) -ldflags -w -o $(GPU_CHECK)/verbena ./cmd/verbena
	CGO_ENABLED=0 go test -c -ldflags -w -o $(GPU_CHECK)/gpu.test ./gpu
	cp -R $(LIBS) $(GPU_CHECK)/lib
	cp gpu/check/run gpu/check/*.py $(GPU_CHECK)
	python3 -m zipfile -e $(BIN)/wheel/*.whl $(GPU_CHECK)/python
	tar -C $(BIN) -czf $(GPU_CHECK).tar.gz gpu-check
