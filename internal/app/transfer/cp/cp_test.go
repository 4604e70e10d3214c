package cp

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestLocations(t *testing.T) {
	for _, c := range []struct {
		arg     string
		windows bool
		want    location
	}{
		{"file", false, location{path: "file"}},
		{"./a:b", false, location{path: "./a:b"}},
		{":a", false, location{path: ":a"}},
		{"pc2:", false, location{"", "pc2", "."}},
		{"pc2:~", false, location{"", "pc2", "."}},
		{"pc2:~/a b", false, location{"", "pc2", "a b"}},
		{"pc2:~x", false, location{"", "pc2", "~x"}},
		{"pc2:a@b:[c]:d", false, location{"", "pc2", "a@b:[c]:d"}},
		{"ann@example.com@pc2:/x", false, location{"ann@example.com", "pc2", "/x"}},
		{"ann@[fe80::2%eth0]:x:y", false, location{"ann", "fe80::2%eth0", "x:y"}},
		{`C:\x`, false, location{"", "C", `\x`}},
		{`C:\x`, true, location{path: `C:\x`}},
		{`C:/x`, true, location{path: `C:/x`}},
		{`\\nas\share\x:y`, true, location{path: `\\nas\share\x:y`}},
		{`c:x`, true, location{path: `c:x`}},
		{`\\?\C:\x`, true, location{path: `\\?\C:\x`}},
		{`pc2:C:\x`, true, location{"", "pc2", `C:\x`}},
	} {
		if got, err := parseLocation(c.arg, c.windows); err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v; want %+v", c.arg, got, err, c.want)
		}
	}
	for _, arg := range []string{"", "-oProxyCommand=x:y", "-l@pc2:x", "a;b:x", "$(x):y", "a b:x", "ann@:x", "[::1:x"} {
		if got, err := parseLocation(arg, false); err == nil {
			t.Errorf("%q passed as %+v", arg, got)
		}
	}
}

func TestPlans(t *testing.T) {
	got, err := NewPlan([]string{"ann@pc2:a", "ann@pc2:b", "here"})
	if want := (Plan{session.Login{User: "ann", Host: "pc2"}, false, []string{"a", "b"}, "here"}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for args, want := range map[string]string{
		"a":                "name a source",
		"a b":              "both sides",
		"pc2:a pc3:b":      "one side must be",
		"pc2:a b c":        "on one machine",
		"pc2:a me@pc2:b c": "on one machine",
	} {
		if _, err := NewPlan(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

// Later releases must still read what version 1 asks.
func TestVersion1(t *testing.T) {
	sample, err := os.ReadFile("../session/testdata/v1.txt")
	expect.OK(t, err)
	var req request
	expect.OK(t, json.Unmarshal(bytes.Split(sample, []byte("\n"))[1], &req))
	want := request{
		Paths: [][]byte{[]byte("a\xff")}, Send: true, Recursive: true, Measure: true,
		Request: session.Request{Key: channel.Key{0: 1, 15: 255}, NoEncrypt: true, Port: 9000, Provider: "soft", Wire: "direct", Timeout: 10 * time.Second},
	}
	if !reflect.DeepEqual(req, want) || tool.Name != "cp" || tool.Version != 1 {
		t.Errorf("got the request %+v", req)
	}
}
