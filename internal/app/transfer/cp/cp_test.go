package cp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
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
	if want := (Plan{"ann", "pc2", false, []string{"a", "b"}, "here"}); err != nil || !reflect.DeepEqual(got, want) {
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

func TestFarCommand(t *testing.T) {
	for program, want := range map[string]string{
		"verbena":                      "verbena cp --far-end",
		"~/go/bin/verbena":             "./go/bin/verbena cp --far-end",
		"/a b/$(x)":                    "'/a b/$(x)' cp --far-end",
		`C:\bin\verbena.exe`:           `C:\bin\verbena.exe cp --far-end`,
		`go\bin\verbena`:               `go\bin\verbena cp --far-end`,
		`C:/Program Files/verbena.exe`: `"C:/Program Files/verbena.exe" cp --far-end`,
		`C:\$(x)`:                      `'C:\$(x)' cp --far-end`,
	} {
		if got, err := farCommand(program); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestCandidates(t *testing.T) {
	reached := report{Addr: netip.MustParseAddr("192.0.2.2")}
	got := slices.Concat(
		candidates("pc2", reached, nil), candidates("192.0.2.2", reached, nil),
		candidates("pc3", report{}, nil), candidates("pc2", reached, []string{"fast"}))
	if want := strings.Fields("192.0.2.2 pc2 192.0.2.2 pc3 fast"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheSecondAddressIsTriedWhenTheFirstIsSilentOrFails(t *testing.T) {
	for hosts, wantErr := range map[string]string{"works fails": "", "silent works": "", "fails works": "", "fails other": "fails"} {
		synctest.Test(t, func(t *testing.T) {
			ch, err := dialFirst(t.Context(), strings.Fields(hosts), func(ctx context.Context, host string) (*channel.Channel, error) {
				switch host {
				case "works":
					return new(channel.Channel), nil
				case "silent":
					<-ctx.Done()
				}
				return nil, errors.New(host)
			})
			if (ch != nil) != (wantErr == "") || (err != nil && err.Error() != wantErr) {
				t.Errorf("%s: got %v, %v", hosts, ch, err)
			}
		})
	}
}

func TestNeededPorts(t *testing.T) {
	for want, cfg := range map[string]verbena.Config{
		"UDP and TCP 9":                      {NoRoCE: true},
		"UDP and TCP 9 (for RoCE, UDP 4791)": {},
		"UDP 9 (for RoCE, UDP 4791)":         {Wire: verbena.WireRoCE},
		"UDP 9":                              {Wire: verbena.WireDirect},
		"TCP 9":                              {Wire: verbena.WireIWARP},
	} {
		if got := neededPorts(cfg, 9); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Later releases must still read what version 1 says over ssh.
func TestVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	var warned string
	s := session{host: "pc2", lines: scanLines(bytes.NewReader(sample), maxReport), warn: func(w string) { warned = w }}
	var req request
	if err := errors.Join(s.awaitBanner(), readJSON(s.lines, &req)); err != nil {
		t.Fatal(err)
	}
	want := request{
		Paths: [][]byte{[]byte("a\xff")}, Send: true, Recursive: true, Measure: true, Key: channel.Key{0: 1, 15: 255},
		NoEncrypt: true, Port: 9000, Provider: "soft", Wire: "direct", Timeout: 10 * time.Second,
	}
	if !reflect.DeepEqual(req, want) || req.channelOptions().Purpose != "cp 1" {
		t.Errorf("got the request %+v", req)
	}
	if got, err := s.next(); err != nil || got.Port != 9000 || got.Addr.String() != "192.0.2.2" || warned != "pc2: slow" {
		t.Errorf("got the report %+v and %v, after the warning %q", got, err, warned)
	}
	if err := s.watch(); err.Error() != "pc2: full" {
		t.Errorf("got the error %v", err)
	}
}

func FuzzFarEndsReports(f *testing.F) {
	f.Add(`{"warning":"w"}` + "\n" + `{"port":7175,"addr":"::1"}` + "\n" + `{"error":"\u001b[2J"}`)
	f.Fuzz(func(t *testing.T, text string) {
		s := session{lines: scanLines(strings.NewReader(text), maxReport), warn: func(string) {}}
		if err := s.watch(); errors.Is(err, io.EOF) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("got %q", err)
		}
	})
}
