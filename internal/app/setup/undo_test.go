//go:build linux

package setup_test

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/setup"
	"github.com/verbena-rdma/verbena/internal/app/setup/setuptest"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

func plainMachine(t *testing.T) *setuptest.Machine { return setuptest.New(t) }

func ifupdownMachine(t *testing.T) *setuptest.Machine {
	m := setuptest.New(t)
	m.Programs = append(m.Programs, "ifup")
	m.Write("etc/network/interfaces", "iface eth1 inet manual\r\n\r\n# no final newline")
	return m
}

func eachRecipe(t *testing.T, test func(*testing.T, *setuptest.Machine, setup.Recipe)) {
	roce := setup.NewRoCE(roceInterface)
	roce.Link = link("fd00::1/64", 4200)
	for name, c := range map[string]struct {
		machine func(*testing.T) *setuptest.Machine
		recipe  setup.Recipe
	}{
		"soft":       {plainMachine, setup.Soft{}},
		"rxe":        {ifupdownMachine, cable},
		"roce":       {roceMachine, roce},
		"infiniband": {infiniBandMachine, setup.InfiniBand{Link: link("10.0.0.1/24", 9000)}},
		"port-mode":  {infiniBandMachine, setup.PortMode{Layer: host.LinkEthernet}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c.machine(t), c.recipe)
		})
	}
}

func TestPlanApplyUndo(t *testing.T) {
	eachRecipe(t, func(t *testing.T, m *setuptest.Machine, recipe setup.Recipe) {
		before := m.Snapshot()
		printed := plan(t, m, recipe)
		wantSnapshot(t, m, "after a plan", before)
		if done := apply(t, m, recipe).Steps; len(done) == 0 || !reflect.DeepEqual(done, printed.Steps) {
			t.Errorf("did %v, planned %v", done, printed.Steps)
		}
		applied := m.Snapshot()
		if again := apply(t, m, recipe).Steps; len(again) > 0 {
			t.Errorf("the second run did %v", again)
		}
		wantSnapshot(t, m, "after a second run", applied)
		if warnings := undo(t, m, setup.Scope{Name: recipe.Name(), Only: recipe}); warnings != "" {
			t.Errorf("undo warns: %s", warnings)
		}
		wantSnapshot(t, m, "after undo", before)
	})
}

// dieAt runs work until its nth command, and reports whether it got that far.
// A panic stands for a kill: nothing more is written, and the lock is freed.
func dieAt(m *setuptest.Machine, n int, work func()) (died bool) {
	type death struct{}
	m.Before = func(string) error {
		if n--; n < 0 {
			panic(death{})
		}
		return nil
	}
	defer func() {
		m.Before = nil
		if cause := recover(); cause != nil {
			if _, died = cause.(death); !died {
				panic(cause)
			}
		}
	}()
	work()
	return false
}

func TestDeathAtAnyCommandCanBeUndone(t *testing.T) {
	eachRecipe(t, func(t *testing.T, m *setuptest.Machine, recipe setup.Recipe) {
		before := m.Snapshot()
		for n, died := 0, true; died && !t.Failed(); n++ {
			died = dieAt(m, n, func() { apply(t, m, recipe) })
			dieAt(m, n/2, func() { undo(t, m, setup.Scope{}) })
			undo(t, m, setup.Scope{})
			wantSnapshot(t, m, "after undo", before)
		}
	})
}

func TestTheUndoCommandNamesItsTarget(t *testing.T) {
	for want, p := range map[string]*setup.Plan{
		"soft":                   plan(t, plainMachine(t), setup.Soft{}),
		"rxe eth1":               plan(t, plainMachine(t), cable),
		"roce " + roceInterface:  plan(t, roceMachine(t), setup.NewRoCE(roceInterface)),
		"infiniband -d mlx5_0:1": plan(t, infiniBandMachine(t), setup.InfiniBand{}),
		"port-mode -d mlx5_0":    plan(t, infiniBandMachine(t), setup.PortMode{Device: "mlx5_0", Layer: host.LinkEthernet}),
	} {
		wantText(t, p.Undo, "verbena setup "+want+" --undo")
	}
}

func failing(prefix string) func(string) error {
	return func(command string) error {
		if strings.HasPrefix(command, prefix) {
			return errors.New("the driver said no")
		}
		return nil
	}
}

func TestFailedRunsCanBeRepeated(t *testing.T) {
	m := setuptest.New(t)
	before := m.Snapshot()
	m.Before = failing("rdma link add")
	_, err := tryApply(t, m, cable)
	wantError(t, err, "Make the RDMA device rxe0", "the driver said no", "verbena setup rxe eth1 --undo")
	m.Before = nil
	wantText(t, describe(apply(t, m, cable).Planned), "rdma link add", "!ip address add")

	m.Before = failing("ip address del")
	wantError(t, setup.Undo(t.Context(), m.Machine, setup.Scope{}, setup.Options{Console: new(setuptest.Console)}), "address 10.0.0.1/24 of eth1")
	if m.Exists("sys/module/rdma_rxe") {
		t.Error("one failure stopped the rest of the undo")
	}
	m.Before = nil
	undo(t, m, setup.Scope{})
	wantSnapshot(t, m, "after the second undo", before)
}

func TestUndoWaitsForADevicesUsers(t *testing.T) {
	m := setuptest.New(t)
	before := m.Snapshot()
	apply(t, m, cable)
	m.Answers["rdma -j resource show ctx dev rxe0"] = `[{"ifname": "rxe0", "pid": 77, "comm": "rping"}]`
	m.Write("sys/module/ib_core/refcnt", "1")
	wantError(t, setup.Undo(t.Context(), m.Machine, setup.Scope{}, setup.Options{Console: new(setuptest.Console)}), "rping (process 77)")
	m.Answers["rdma -j resource show ctx dev rxe0"] = "[]"
	m.Write("sys/module/ib_core/refcnt", "0")
	undo(t, m, setup.Scope{})
	wantSnapshot(t, m, "after the second undo", before)
}

func TestAValueThatTheDriverRoundsIsAnErrorAndIsUndone(t *testing.T) {
	m := setuptest.New(t)
	before := m.Snapshot()
	m.Answers["ip link set dev eth1 mtu 9000"] = ""
	m.Before = func(command string) error {
		if strings.HasSuffix(command, "mtu 9000") {
			m.Write("sys/class/net/eth1/mtu", "2044\n")
		}
		return nil
	}
	_, err := tryApply(t, m, cable)
	wantError(t, err, `is now "2044", not "9000"`)
	undo(t, m, setup.Scope{})
	wantSnapshot(t, m, "after undo", before)
}

func TestEditsAreKept(t *testing.T) {
	const limits = "etc/security/limits.d/90-verbena.conf"
	m := ifupdownMachine(t)
	apply(t, m, cable)
	m.Write(limits, "* - memlock 1048576")
	wantText(t, describe(apply(t, m, cable).Planned), limits+" is not as setup wrote it", "!write")

	m.Write("sys/class/net/eth1/mtu", "4200")
	m.Write("sys/class/infiniband/theirs/parent", "eth0")
	m.Write("etc/network/interfaces", m.Read("etc/network/interfaces")+"\nauto eth7\n")
	wantText(t, undo(t, m, setup.Scope{}), limits+" stays", "mtu of eth1 stays", "rdma_rxe stays: another rxe link")
	wantText(t, m.Read(limits)+m.Read("sys/class/net/eth1/mtu")+m.Read("etc/network/interfaces"), "1048576", "4200", "auto eth7", "!verbena")
	if m.Exists(setup.RecordPath) || m.Exists("sys/class/infiniband/rxe0") {
		t.Error("the rest was not undone")
	}
}

func TestUndoLeavesUpAnInterfaceThatIsInUse(t *testing.T) {
	for file, text := range (words{"addresses": "10.7.0.1/24", "master": "vmbr1"}) {
		m := setuptest.New(t)
		apply(t, m, setup.Rxe{Interface: "eth1"})
		m.Write("sys/class/net/eth1/"+file, text)
		wantText(t, undo(t, m, setup.Scope{}), "up-state of eth1 stays", text)
		wantText(t, m.Read("sys/class/net/eth1/flags"), "0x1003")
	}
}

func TestRemovingAnAddressTakesNoOtherWithIt(t *testing.T) {
	m := setuptest.New(t)
	apply(t, m, cable)
	m.Write("sys/class/net/eth1/addresses", "10.0.0.1/24 10.0.0.5/24 10.7.0.1/24\n")
	_, err := tryApply(t, m, setup.Rxe{Interface: "eth1", Link: link("10.0.0.2/24", 0)})
	wantError(t, err, "remove 10.0.0.5/24 with it")
	wantError(t, setup.Undo(t.Context(), m.Machine, setup.Scope{}, setup.Options{Console: new(setuptest.Console)}), "remove 10.0.0.5/24 with it")
	m.Write("proc/sys/net/ipv4/conf/eth1/promote_secondaries", "1\n")
	undo(t, m, setup.Scope{})
	wantText(t, m.Read("sys/class/net/eth1/addresses"), "10.0.0.5/24", "!10.0.0.1/24")
}

func TestStoppingTheManagerUnderSSHNeedsConsent(t *testing.T) {
	m := infiniBandMachine(t)
	m.Write("sys/class/net/ib0/flags", "0x1003\n")
	m.Write("sys/class/net/ib0/addresses", "10.0.0.1/24\n")
	m.SSHConnections = []string{"10.0.0.2 50000 10.0.0.1 22"}
	apply(t, m, setup.InfiniBand{})
	applied := m.Snapshot()
	wantError(t, setup.Undo(t.Context(), m.Machine, setup.Scope{}, setup.Options{Console: new(setuptest.Console)}), "add --yes")
	wantSnapshot(t, m, "after the refusal", applied)
}

func TestRecipesShareWhatBothNeed(t *testing.T) {
	first, second := setup.Rxe{Interface: "eth0"}, cable
	for _, order := range [][2]setup.Rxe{{first, second}, {second, first}} {
		m := setuptest.New(t)
		before := m.Snapshot()
		apply(t, m, first)
		wantText(t, describe(apply(t, m, second).Planned), "rdma link add rxe1 ")
		undo(t, m, setup.Scope{Name: "rxe", Only: order[0]})
		if steps := plan(t, m, order[1]).Steps; len(steps) > 0 {
			t.Errorf("undoing one took from the other: %v", steps)
		}
		undo(t, m, setup.Scope{Name: "rxe", Only: order[1]})
		wantSnapshot(t, m, "after both undos", before)
	}
}

func TestALaterRunReplacesOnlyWhatItNames(t *testing.T) {
	m := ifupdownMachine(t)
	before := m.Snapshot()
	apply(t, m, cable)
	apply(t, m, setup.Rxe{Interface: "eth1", Link: link("10.0.0.2/24", 0)})
	apply(t, m, setup.Rxe{Interface: "eth1", Link: link("", 4200)})
	wantText(t, m.Read("sys/class/net/eth1/addresses"), "10.0.0.2/24", "!10.0.0.1")
	wantText(t, m.Read("etc/network/interfaces.d/verbena-eth1"), "address 10.0.0.2/24", "mtu 4200")
	undo(t, m, setup.Scope{})
	wantSnapshot(t, m, "after undo", before)
}

func TestOneRecipeKeepsAnInterfacesAddressAndMTU(t *testing.T) {
	m := ifupdownMachine(t)
	apply(t, m, cable)
	m.Write(hosttest.Devices+"rxe0/ports/1/link_layer", "Ethernet\n")
	m.Write(hosttest.Devices+"rxe0/node_type", "1: CA\n")
	roce := setup.NewRoCE("eth1")
	roce.MTU = 4200
	_, err := tryApply(t, m, roce)
	wantText(t, m.Read("etc/network/interfaces.d/verbena-eth1"), "address 10.0.0.1/24")
	wantError(t, err, "to 'verbena setup rxe eth1'")
}

func TestModesOfACardAndOfItsPortAreUndoneInOrder(t *testing.T) {
	m := infiniBandMachine(t)
	if err := os.CopyFS(m.Path(hosttest.Devices+"mlx5_0/ports/2"), os.DirFS(m.Path(hosttest.InfiniBandPort))); err != nil {
		t.Fatal(err)
	}
	m.Write("firmware/0000:3b:00.0/LINK_TYPE_P2", "1")
	before := m.Snapshot()
	apply(t, m, setup.PortMode{Layer: host.LinkEthernet})
	apply(t, m, setup.PortMode{Layer: host.LinkInfiniBand, Device: "mlx5_0:1"})
	apply(t, m, setup.PortMode{Layer: host.LinkEthernet})
	undo(t, m, setup.Scope{})
	wantSnapshot(t, m, "after undo", before)
}

func TestUndoWithoutTheInterface(t *testing.T) {
	m := setuptest.New(t)
	apply(t, m, cable)
	m.Remove("sys/class/net/eth1")
	m.Remove("sys/class/infiniband/rxe0")
	undo(t, m, setup.Scope{Name: "rxe", Only: cable})
	wantText(t, strings.Join(m.Snapshot(), "\n"), "!verbena-link", "!setup.json")
}

func TestARecordThatCannotBeReadIsNotOverwritten(t *testing.T) {
	for text, message := range map[string]string{
		`{"format": 2, "entries": 7}`:      "use a newer one",
		`{"format": 1, "entr`:              "is damaged",
		`{}`:                               "is damaged",
		`{"format": 1, "entries": [null]}`: "is damaged",
		`{"format": 1, "entries": [{"changes": [{"kind": "laser"}]}]}`: `kind "laser"`,
	} {
		m := setuptest.New(t)
		m.Write(setup.RecordPath, text)
		before := m.Snapshot()
		_, err := tryApply(t, m, setup.Soft{})
		wantError(t, err, message)
		wantSnapshot(t, m, "after the refusal", before)
	}
}

func TestNothingChangesIfTheRecordCannotBeWritten(t *testing.T) {
	m := setuptest.New(t)
	if err := os.Symlink("nowhere", m.Path("var/lib/verbena")); err != nil {
		t.Fatal(err)
	}
	before := m.Snapshot()
	_, err := tryApply(t, m, setup.Soft{})
	wantError(t, err, "write the undo record")
	wantSnapshot(t, m, "after the failure", before)
}

func TestOneRunAtATime(t *testing.T) {
	m := setuptest.New(t)
	var err error
	m.Before = func(string) error {
		_, err = tryApply(t, m, setup.Soft{})
		return nil
	}
	apply(t, m, cable)
	wantError(t, err, "another 'verbena setup'")
}
