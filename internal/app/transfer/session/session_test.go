package session

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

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
		if got, err := farCommand(program, "cp"); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestCandidates(t *testing.T) {
	reached := Offer{Addr: netip.MustParseAddr("192.0.2.2")}
	got := slices.Concat(
		candidates("pc2", reached, nil), candidates("192.0.2.2", reached, nil),
		candidates("pc3", Offer{}, nil), candidates("pc2", reached, []string{"fast"}))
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

func reading(text string, warn func(string)) *Session {
	return &Session{
		tool: Tool{Name: "cp", Version: 1}, host: "pc2", lines: bufio.NewReader(strings.NewReader(text)),
		opts: Options{Config: verbena.Config{Warn: warn}},
	}
}

func TestRevision1(t *testing.T) {
	var req Request
	expect.OK(t, json.Unmarshal([]byte(`{"revision":1,"links":true,"bytes_per_second":128}`), &req))
	if want := (Request{Revision: 1, Links: true, Limit: 128}); req != want {
		t.Errorf("got the request %+v", req)
	}
	s := reading(`{"revision":1,"no_port":"busy"}`+"\n"+`{"through_ssh":true}`+"\nframes", nil)
	if got, err := s.next(); err != nil || got.Offer != (Offer{Revision: 1, NoPort: "busy"}) {
		t.Errorf("got the report %+v and %v", got, err)
	}
	expect.OK(t, s.watch())
	if rest, _ := io.ReadAll(s.lines); string(rest) != "frames" {
		t.Errorf("the channel got %q", rest)
	}
}

// Later releases must still read what version 1 says over ssh.
func TestVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	var warned string
	s := reading(string(sample), func(w string) { warned = w })
	var req Request
	expect.OK(t, errors.Join(s.awaitBanner(), readJSON(s.lines, maxRequest, &req)))
	if req.Revision != 0 || req.channelOptions(s.tool).Purpose != "cp 1" {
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
		s := reading(text, func(string) {})
		if err := s.watch(); errors.Is(err, io.EOF) || err != nil && strings.Contains(err.Error(), "\x1b") {
			t.Errorf("got %q", err)
		}
	})
}
