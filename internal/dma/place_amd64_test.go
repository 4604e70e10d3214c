package dma

import "testing"

func TestPlaceWithoutVectors(t *testing.T) {
	defer func(had bool) { useVectors = had }(useVectors)
	useVectors = false
	TestPlaceCopiesExactly(t)
}
