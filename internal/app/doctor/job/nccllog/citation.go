package nccllog

import (
	"bytes"
	"regexp"
)

const testsBanner = "# nccl-tests version "

var (
	// NCCL adds its platform to its version, and people do not.
	versionLine = regexp.MustCompile(`NCCL version [\d.]+\+[a-z]+\d`)
	torchLine   = regexp.MustCompile(`ProcessGroupNCCL\.cpp:\d+\]`)
	// An aside is a comment, or the start of a sentence.
	aside = regexp.MustCompile(`^\s*(#|//)|\s# |(^|\s)[A-Za-z]+,? [a-z]+ $`)
)

// onlyCites reports whether NCCL's words stand in a string, a comment or a sentence, as
// in a program or a manual. They then do not make the file a log. A record that names
// its host does, as collectors put those in quotes too.
func onlyCites(line []byte) bool {
	at := bytes.Index(line, []byte("NCCL"))
	if at < 0 {
		at = bytes.Index(line, []byte("nccl"))
	}
	if at < 0 || line[0] == '{' || starts(line, testsBanner) {
		return false
	}
	if marker, _ := findMarker(line); marker >= 0 && parseHead(line[:marker]).host != nil {
		return false
	}
	head := line[max(0, at-overlap):at]
	for _, quote := range []string{`"`, "'", "`"} {
		if bytes.Count(head, []byte(quote))%2 == 1 {
			return true
		}
	}
	return aside.Match(head) && !containsAny(line, timeouts...) && !contains(line, "Test NCCL failure")
}
