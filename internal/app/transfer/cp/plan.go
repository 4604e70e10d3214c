// Package cp copies files to or from another machine. The near end starts the far
// one through ssh and gives it a key, and the files then go over a channel.
package cp

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

// A Plan says what goes where.
type Plan struct {
	session.Login      // the far end
	Upload        bool // whether the destination is there, or else the sources
	Sources       []string
	Destination   string
}

// A location is a path, on this machine if host is empty.
type location struct{ user, host, path string }

// NewPlan reads SRC... DST, where one side is written [user@]host:path.
func NewPlan(args []string) (Plan, error) {
	if len(args) < 2 {
		return Plan{}, errors.New("name a source and a destination, one of them as HOST:PATH")
	}
	var places []location
	for _, arg := range args {
		place, err := parseLocation(arg, filepath.Separator == '\\')
		if err != nil {
			return Plan{}, fmt.Errorf(`"%s": %w`, termtext.Escape(arg), err)
		}
		places = append(places, place)
	}
	first, last := places[0], places[len(places)-1]
	plan := Plan{Login: session.Login{User: first.user + last.user, Host: first.host + last.host}, Upload: last.host != "", Destination: last.path}
	for _, source := range places[:len(places)-1] {
		switch {
		case source.host != "" && plan.Upload:
			return Plan{}, errors.New("one side must be this machine; write a local name that has a colon as ./NAME")
		case source.host != first.host || source.user != first.user:
			return Plan{}, errors.New("all sources must be on one machine")
		}
		plan.Sources = append(plan.Sources, source.path)
	}
	if plan.Host == "" {
		return Plan{}, errors.New("both sides are on this machine; write the other as HOST:PATH")
	}
	return plan, nil
}

// parseLocation follows scp: a colon makes a host, unless it is first or follows a slash.
func parseLocation(arg string, windows bool) (location, error) {
	if arg == "" {
		return location{}, errors.New("a path cannot be empty")
	}
	colon, separators := strings.IndexByte(arg, ':'), "/"
	if windows {
		separators = `/\`
	}
	if isDrive := windows && colon == 1; colon <= 0 || isDrive || strings.ContainsAny(arg[:colon], separators) {
		return location{path: arg}, nil
	}
	var place location
	if at := strings.LastIndexByte(arg[:colon], '@'); at >= 0 {
		place.user, arg = arg[:at], arg[at+1:]
	}
	place.host, place.path, _ = strings.Cut(arg, ":")
	if host, path, ok := strings.Cut(arg, "]:"); ok && arg[0] == '[' {
		place.host, place.path = host[1:], path
	}
	if !(session.Login{User: place.user, Host: place.host}).IsPlain() {
		return location{}, errors.New("that is no [USER@]HOST; write a local name that has a colon as ./NAME")
	}
	// The far end starts in the home folder.
	if place.path == "~" || strings.HasPrefix(place.path, "~/") {
		place.path = strings.TrimLeft(place.path[1:], "/")
	}
	if place.path == "" {
		place.path = "."
	}
	return place, nil
}
