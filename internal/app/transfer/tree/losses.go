package tree

import (
	"io/fs"
	"os"
)

// Losses are what some source had, and no copy gets.
type Losses byte

const (
	losesOwners Losses = 1 << iota
	losesHardLinks
	losesAttributes
)

// Names returns the losses in words.
func (l Losses) Names() (names []string) {
	for i, name := range []string{"owners", "hard links", "extended attributes"} {
		if l&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// noteLosses looks at an open file or folder, and tells the receiver of any new kind of loss.
func (s *sender) noteLosses(file *os.File, info fs.FileInfo) {
	losses := s.tally.NotKept
	if !isUsers(info) {
		losses |= losesOwners
	}
	if !info.IsDir() && hasOtherNames(info) {
		losses |= losesHardLinks
	}
	if losses&losesAttributes == 0 && hasAttributes(file) {
		losses |= losesAttributes
	}
	if losses != s.tally.NotKept && s.extended {
		s.putMessage(msgLosses)
		s.putNumber(int64(losses))
	}
	s.tally.NotKept = losses
}
