package crc

import "testing"

func TestAProcessorThatCannotFold(t *testing.T) {
	defer func(was int) { maxFold = was }(maxFold)
	maxFold = 0
	TestEveryLengthAndAlignmentMatchesTheLibrary(t)
}
