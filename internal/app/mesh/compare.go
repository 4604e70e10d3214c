package mesh

// compareRails tries each rail against the best of those whose links have the same
// rate. Rails of other rates, such as one for storage, are meant to differ.
func (r *run) compareRails() {
	for _, rail := range r.Rails {
		best := rail
		for _, other := range r.Rails {
			if other.model.Gbps == rail.model.Gbps && other.model.Hardware == rail.model.Hardware &&
				other.Provider() == rail.Provider() && other.Alone > best.Alone {
				best = other
			}
		}
		g := r.bandwidthGauge(rail)
		if rail.Alone == 0 || rail.Alone >= g.limit(best.Alone) || rail.Alone < r.opts.MinGbps {
			continue
		}
		healthy := func(rail *Rail) controlTest {
			return (&inquiry{run: r, rail: rail, gauge: g}).control(func(*Path) bool { return false })
		}
		if ruling := try(g, 0, healthy(rail).onRailsWire, healthy(best)); ruling.guilty {
			r.report(railSlow(rail, best, ruling))
		}
	}
}
