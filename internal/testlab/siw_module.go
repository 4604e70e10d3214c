package testlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

var siwBuildNeeds = []need{
	{"make", "make"},
	{"gcc-12", "gcc"},
	{"/usr/lib/x86_64-linux-gnu/libelf.so.1", "libelf1"}, // for the kernel's objtool
}

// siwBuildScript builds siw/siw.ko for the kernel $1, and installs nothing. Debian ships siw only
// in the source of the whole kernel, so this downloads about 170 MB.
const siwBuildScript = `
release=${1%-amd64}
source=linux-source-$(echo "$1" | cut -d. -f1,2)
revision=$(apt-cache show --no-all-versions "linux-headers-$1" | sed -n 's/^Version: //p')
apt-get -qq -o Acquire::Retries=3 download \
	"linux-headers-$1" "linux-headers-$release-common" "linux-kbuild-$release" "$source=$revision"
for deb in *.deb; do dpkg-deb --extract "$deb" .; done

tar --extract --file "usr/src/$source.tar.xz" --strip-components 4 "$source/drivers/infiniband/sw/siw"

# The headers' own Makefile includes the common one from /usr/src, so call that one directly.
# Type information (BTF) would need pahole and the kernel's vmlinux.
make --silent --jobs "$(nproc)" --directory "usr/src/linux-headers-$release-common" \
	O="$PWD/usr/src/linux-headers-$1" M="$PWD/siw" CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules
strip --strip-debug siw/siw.ko`

// cachedSIWModule returns the file of siw, which Debian's kernels leave out. It is built on first
// use and kept in the kernel's folder, so that the two are removed together.
func cachedSIWModule() (string, error) {
	k, err := cachedKernel()
	if err != nil {
		return "", err
	}
	file := filepath.Join(k.root, "siw.ko")
	if _, err := os.Stat(file); err == nil {
		return file, nil
	}
	if err := require(siwBuildNeeds...); err != nil {
		return "", err
	}
	if err := k.buildSIW(file); err != nil {
		return "", fmt.Errorf("build siw for Linux %s (run apt-get update; if Debian has replaced that version, remove %s): %w",
			k.version, k.root, err)
	}
	return file, nil
}

// buildSIW makes file appear whole or not at all, as other labs may be looking.
func (k kernel) buildSIW(file string) error {
	work, err := os.MkdirTemp(filepath.Dir(k.root), "siw-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	build := exec.Command("sh", "-ec", siwBuildScript, "sh", k.version)
	build.Dir = work
	// The flags of a make that runs the tests must not reach the kernel's.
	build.Env = append(os.Environ(), "MAKEFLAGS=")
	if _, err := output(build); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "siw", "siw.ko"), file)
}
