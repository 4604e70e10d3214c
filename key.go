package verbena

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/verbena-rdma/verbena/internal/secure"
)

// KeySize is the length of [Config.Key], in bytes.
const KeySize = secure.KeySize

// maxKeyFile is far more than a key and the space around it.
const maxKeyFile = 4096

// ReadKeyFile returns the key in a file that "verbena keygen" wrote: 64 hexadecimal digits.
// Except on Windows, it refuses a file that others than its owner may read or write.
func ReadKeyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, fmt.Errorf("read the key: %w", err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, fmt.Errorf("read the key: %w", err)
	}
	if openToOthers(info) {
		return nil, fmt.Errorf("%w: the key file %s is open to other users (mode %04o); run chmod 600 on it", ErrInvalid, path, info.Mode().Perm())
	}
	key, problem := parseKey(text)
	if problem != "" {
		return nil, fmt.Errorf("%w: the key file %s %s; copy it again, or make one with 'verbena keygen'", ErrInvalid, path, problem)
	}
	return key, nil
}

// openToOthers lets a group read a file that root owns. That is how systemd and
// Kubernetes give a secret to one service.
func openToOthers(info os.FileInfo) bool {
	others := info.Mode().Perm() & 0o066
	return runtime.GOOS != "windows" && info.Mode().IsRegular() && others != 0 && (others != 0o040 || !ownedByRoot(info))
}

// parseKey's problem never quotes the text, which may be a secret.
func parseKey(text []byte) (key []byte, problem string) {
	const digits = 2 * KeySize
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return nil, "is saved as UTF-16, and must be plain text"
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	switch {
	case len(text) == 0:
		return nil, "is empty"
	case len(bytes.Trim(text, "0123456789abcdefABCDEF")) > 0:
		return nil, fmt.Sprintf("holds something other than a key, which is %d hexadecimal digits on one line", digits)
	case len(text) < digits:
		return nil, fmt.Sprintf("is too short: it has %d of a key's %d digits", len(text), digits)
	case len(text) > digits:
		return nil, fmt.Sprintf("is too long: a key has %d digits", digits)
	}
	key, _ = hex.AppendDecode(nil, text)
	return key, ""
}
