package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/pcap"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
	"github.com/verbena-rdma/verbena/internal/host"
)

// noArguments is for a command without subcommands, where cobra's own check would report an unknown one.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageErrorf("%s takes only flags, not %q", cmd.Name(), args[0])
	}
	return nil
}

func oneHost(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return usageErrorf("name one host, as HOST or HOST:PORT")
	}
	return nil
}

func atMostOneHost(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return oneHost(cmd, args)
}

// These are the default and the least of [verbena.Config.PeerTimeout].
const (
	defaultTimeout = 10 * time.Second
	minTimeout     = 100 * time.Millisecond
)

// connFlags are the flags of every command that dials or listens.
type connFlags struct {
	provider verbena.Provider
	device   string
	pkey     partitionKey
	level    uint16
	wire     verbena.Wire
	timeout  seconds
	pcap     string
	key      *keyFlag // nil if the command takes none
	// probes says that with a key, the other flags are about the probes of the fabric.
	probes bool
}

func addConnFlags(cmd *cobra.Command) *connFlags {
	return addConnFlagsWithWires(cmd, "iwarp is standard, on TCP; roce is standard, on UDP 4791;\ndirect is on UDP, and needs Verbena at both ends",
		verbena.WireAuto, verbena.WireIWARP, verbena.WireRoCE, verbena.WireDirect)
}

func addConnFlagsWithWires(cmd *cobra.Command, wireUsage string, wires ...verbena.Wire) *connFlags {
	f := &connFlags{timeout: seconds(defaultTimeout)}
	addChoiceFlag(cmd, &f.provider, "provider", "soft is RDMA on ordinary sockets; verbs is RDMA devices",
		verbena.ProviderAuto, verbena.ProviderSoft, verbena.ProviderVerbs)
	cmd.Flags().StringVarP(&f.device, "device", "d", "", "use the RDMA device `DEV[:PORT]`, even if it has no IP address")
	addChoiceFlag(cmd, &f.wire, "wire", wireUsage, wires...)
	cmd.Flags().Var(&f.timeout, "timeout", "give up on a peer that is silent for this long")
	cmd.Flags().Var((*pathFlag)(&f.pcap), "pcap", fmt.Sprintf("write the soft provider's packets to `FILE` for Wireshark; this picks a UDP wire;\n"+
		"on direct, use Decode As InfiniBand, or tshark -d udp.port==%d,infiniband", verbena.DefaultPort))
	return f
}

// addPartitionFlags is for a command whose two ends may connect their ports out of band.
func (f *connFlags) addPartitionFlags(cmd *cobra.Command) *connFlags {
	cmd.Flags().Var(&f.pkey, "pkey", "connect InfiniBand ports out of band, in this partition (default: the first that they share)")
	cmd.Flags().Uint16Var(&f.level, "sl", 0, "connect InfiniBand ports out of band, on service level `N`, 0 to 15")
	return f
}

// A partitionKey is in hexadecimal, as every InfiniBand tool shows it, with or without 0x.
type partitionKey uint16

func (*partitionKey) Type() string { return "KEY" }

func (k *partitionKey) String() string {
	if *k == 0 {
		return ""
	}
	return fmt.Sprintf("%#04x", uint16(*k))
}

func (k *partitionKey) Set(text string) error {
	digits, prefixed := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	key, err := strconv.ParseUint(digits, 16, 16)
	if err != nil || key&^host.FullMember == 0 || !prefixed && len(digits) != 4 {
		return errors.New("write the key itself in hexadecimal, like 0x8001, and not its index")
	}
	*k = partitionKey(key)
	return nil
}

// withConfig calls run with the Config that the flags describe, and then
// finishes the capture. So run should close its connections before it returns.
func (f *connFlags) withConfig(cmd *cobra.Command, run func(verbena.Config) error) error {
	cfg := verbena.Config{
		Provider:     f.provider,
		Device:       f.device,
		PartitionKey: uint16(f.pkey),
		ServiceLevel: uint8(f.level),
		Wire:         f.wire,
		PeerTimeout:  time.Duration(f.timeout),
		Warn:         func(message string) { warn(cmd, message) },
	}
	var err error
	byHand := f.pkey != 0 || f.level != 0
	if byHand {
		cfg.Provider = verbena.ProviderVerbs
	}
	onDevice := cfg.Provider == verbena.ProviderVerbs || f.device != ""
	switch cfg.Key, err = f.key.read(); {
	case err != nil:
		return err
	case cfg.Key != nil && !f.probes && (onDevice || f.wire == verbena.WireRoCE || f.wire == verbena.WireDirect || f.pcap != ""):
		return usageErrorf("--key-file needs the soft provider's iwarp wire: RDMA devices, the UDP wires and --pcap cannot encrypt")
	case cfg.PeerTimeout < minTimeout:
		return usageErrorf("--timeout must be at least %v", minTimeout)
	case f.device != "" && f.provider == verbena.ProviderSoft:
		return usageErrorf("--device needs the verbs provider, not soft")
	case f.level > 15:
		return usageErrorf("--sl must be from 0 to 15")
	case byHand && f.provider == verbena.ProviderSoft:
		return usageErrorf("--pkey and --sl need the verbs provider, not soft")
	case onDevice && softwire.RulesOutDevices(f.wire):
		return usageErrorf("--wire %s needs the soft provider, not an RDMA device", f.wire)
	case f.pcap == "":
		return run(cfg)
	case f.wire == verbena.WireIWARP:
		return usageErrorf("--pcap needs a UDP wire: on iwarp the kernel makes the packets, so capture them with tcpdump")
	case onDevice:
		return usageErrorf("--pcap needs the soft provider: a device's packets do not pass through this program")
	}
	capture, err := pcap.Create(f.pcap)
	if err != nil {
		return err
	}
	cfg.Tap = capture.Tap
	return withOutputErrors(run(cfg), capture.Close())
}

// addTokenFlag returns a function that gives the token, or "" if there is none.
func addTokenFlag(cmd *cobra.Command, usage string) func() (string, error) {
	const variable = "VERBENA_TOKEN"
	flag := cmd.Flags().String("token", "", usage+" (default: $"+variable+", which ps does not show)")
	return func() (string, error) {
		// A token that was read from a file may have a byte order mark and a newline.
		token := strings.TrimSpace(strings.TrimPrefix(cmp.Or(*flag, os.Getenv(variable)), "\ufeff"))
		if token == "" && cmd.Flags().Changed("token") {
			return "", usageErrorf("--token is empty; make one with: openssl rand -hex 16")
		}
		return token, nil
	}
}

// A choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value *T
	words []string
}

// addChoiceFlag adds a flag, with completion, whose default is the first option.
func addChoiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, options ...T) {
	flag := choice[T]{value: value}
	for _, option := range options {
		flag.words = append(flag.words, string(option))
	}
	*value = options[0]
	cmd.Flags().Var(flag, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(flag.words, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.words, "|") }

func (c choice[T]) Set(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	*c.value = T(word)
	return nil
}

// A decimalFlag wraps a pflag integer so that leading zeros do not mean octal: 010 is ten.
type decimalFlag struct{ pflag.Value }

var leadingZeros = regexp.MustCompile(`^0+(\d+)$`)

func (f decimalFlag) Set(text string) error {
	return f.Value.Set(leadingZeros.ReplaceAllString(text, "$1"))
}

func readAsDecimal(flag *pflag.Flag) {
	switch flag.Value.Type() {
	case "int", "uint16", "uint64":
		flag.Value = decimalFlag{flag.Value}
	}
}

// seconds is a flag for a time. A bare number is in seconds, as it is for ping
// and perftest; anything else is in Go's notation.
type seconds time.Duration

func (s *seconds) String() string { return time.Duration(*s).String() }
func (*seconds) Type() string     { return "TIME" }

func (s *seconds) Set(text string) error {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write a time like 2, 0.5, 200ms or 1m")
	}
	*s = seconds(parsed)
	return nil
}

// A pathFlag refuses an empty path, as from a shell's unset variable, which would pass for no flag.
type pathFlag string

func (*pathFlag) Type() string     { return "FILE" }
func (f *pathFlag) String() string { return string(*f) }

func (f *pathFlag) Set(path string) error {
	if path == "" {
		return errors.New("it needs a path")
	}
	*f = pathFlag(path)
	return nil
}

// A pageFile is the flag --html. It is empty if no page is wanted.
type pageFile string

func (*pageFile) Type() string     { return "FILE" }
func (f *pageFile) String() string { return string(*f) }

// Set checks the path now, so that a mistake shows before a long run.
func (f *pageFile) Set(name string) error {
	if name == "" || strings.HasPrefix(name, "-") || strings.EqualFold(filepath.Ext(name), ".json") {
		return errors.New("name the page to write, such as report.html") // and never overwrite a saved run
	}
	if info, err := os.Stat(filepath.Dir(name)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s", filepath.Dir(name))
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return errors.New("that is a folder; name a file in it")
	}
	*f = pageFile(name)
	return nil
}

func (f *pageFile) write(page func() report.Page) error {
	if *f == "" {
		return nil
	}
	html, err := page().HTML()
	if err != nil {
		return err
	}
	return os.WriteFile(string(*f), html, 0o666)
}

// An mtuFlag is an RDMA MTU.
type mtuFlag int

func (*mtuFlag) Type() string     { return "SIZE" }
func (m *mtuFlag) String() string { return strconv.Itoa(int(*m)) }

func (m *mtuFlag) Set(text string) error {
	mtu, err := size.Parse(text)
	if err != nil || !slices.Contains([]size.Bytes{256, 512, 1024, 2048, 4096}, mtu) {
		return errors.New("an RDMA MTU is 256, 512, 1024, 2048 or 4096; a link's MTU of 1500 carries 1024, and 9000 carries 4096")
	}
	*m = mtuFlag(mtu)
	return nil
}

// A ccFlag is parameters of DCQCN. It may be repeated.
type ccFlag map[string]int

func (*ccFlag) Type() string   { return "NAME=VALUE" }
func (*ccFlag) String() string { return "" }

func (f *ccFlag) Set(text string) error {
	for setting := range strings.SplitSeq(text, ",") {
		name, digits, _ := strings.Cut(setting, "=")
		value, err := strconv.Atoi(strings.TrimSpace(digits))
		if err != nil {
			return errors.New("write NAME=VALUE with a whole number and no unit, such as rp_ai_rate=10")
		}
		if *f == nil {
			*f = ccFlag{}
		}
		(*f)[strings.TrimSpace(name)] = value
	}
	return nil
}

// A chanceFlag is a probability.
type chanceFlag float64

func (*chanceFlag) Type() string     { return "CHANCE" }
func (c *chanceFlag) String() string { return fmt.Sprintf("%g%%", float32(100**c)) }

func (c *chanceFlag) Set(text string) error {
	text, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if percent {
		text = strings.TrimSpace(text) + "e-2"
	}
	chance, err := strconv.ParseFloat(text, 64)
	if err == nil && chance >= 0 && chance <= 1 {
		*c = chanceFlag(chance)
		return nil
	}
	return errors.New("write a chance from 0 to 1, like 0.01, or a percentage, like 1%")
}

// A percentFlag is a percentage, with or without its sign.
type percentFlag float64

func (*percentFlag) Type() string     { return "PERCENT" }
func (p *percentFlag) String() string { return fmt.Sprint(float64(*p)) }

func (p *percentFlag) Set(text string) error {
	percent, err := strconv.ParseFloat(strings.Trim(text, " %"), 64)
	if err != nil {
		return errors.New("write a percentage, like 70 or 70%")
	}
	*p = percentFlag(percent)
	return nil
}
