package size

import "testing"

func TestParse(t *testing.T) {
	for want, texts := range map[Bytes][]string{
		0:          {"0", "0K"},
		512:        {"512", "512B", "512 b", ".5k", "0512"},
		102:        {"0.1K"},
		65536:      {"65536", "64K", "64k", "64KiB", "64KB", "64kb", "64Ki", " 64 KiB ", "64.K"},
		1536 << 10: {"1.5M", "1.50 MiB"},
		1 << 30:    {"1G", "1024m"},
		1 << 40:    {"1T"},
		1<<63 - 1:  {"9223372036854775807"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); got != want || err != nil {
				t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{
		"", " ", "K", ".", "-1", "+1", "1.5", "1e3", "0x10", "1/2", "64X", "64KK", "64iB", "6 4", "1,024", "NaN",
		"9223372036854775808", "8388608T",
	} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %d, want an error", text, got)
		}
	}
}

func TestPrinting(t *testing.T) {
	for b, want := range map[Bytes][2]string{
		0:          {"0 B", "0 B"},
		1500:       {"1500 B", "1.5 KiB"},
		64 * KiB:   {"64 KiB", "64 KiB"},
		1536 * MiB: {"1536 MiB", "1.5 GiB"},
		2048 * TiB: {"2048 TiB", "2048 TiB"},
	} {
		if got := [2]string{b.String(), b.Rounded()}; got != want {
			t.Errorf("%d prints as %q, want %q", b, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"65536", "64 KiB", "1.5m", "8388607.99T", "-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(b.String()); b < 0 || again != b {
			t.Errorf("Parse(%q) = %d, whose text reads as %d, %v", text, b, again, err)
		}
	})
}
