package doctor

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

func TestAdvice(t *testing.T) {
	texts := readCases(t)
	texts["lossless"] = "from roce\n" + `probe priorities = {"ens1": {"pfc": [3], "dscp": {"24": 3, "26": 3}}}`
	texts["partitioned"] = "from infiniband\n$P/pkeys/0 = 0x7fff\n$P/pkeys/1 = 0x8012"
	texts["EFA"] = "from infiniband\n$CARD/uevent = DRIVER=efa\nenv NCCL_NET=Socket"
	const basics = "NCCL_IB_HCA==mlx5_0:1 NCCL_SOCKET_IFNAME==eno1 "
	for name, want := range map[string]string{
		"a listed port is down":          basics + "UCX_NET_DEVICES=mlx5_0:1",
		"a prefix excludes another card": basics + "UCX_NET_DEVICES=mlx5_0:1",
		"partitioned":                    basics + "NCCL_IB_PKEY=1 UCX_NET_DEVICES=mlx5_0:1",
		"lossless":                       basics + "?NCCL_IB_GID_INDEX=3 NCCL_IB_TC=106 UCX_IB_TRAFFIC_CLASS=106 UCX_NET_DEVICES=mlx5_0:1",
		"RDMA switched off":              basics + "?NCCL_IB_GID_INDEX=3 UCX_NET_DEVICES=mlx5_0:1 NCCL_IB_DISABLE=",
		"EFA":                            "NCCL_SOCKET_IFNAME==eno1 FI_PROVIDER=efa NCCL_NET=",
		"a slow rail":                    "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1 UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1",
		"a slower board for storage":     "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1,mlx5_3:1 UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,mlx5_3:1",
		"Calico pod":                     "",
		"bare":                           "",
	} {
		advice, err := examine(t, texts.build(t, name).files).Advise()
		var got []string
		for _, a := range advice {
			got = append(got, map[bool]string{true: "?"}[a.Optional]+a.Name+"="+a.Value)
		}
		if strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: got error %v and %q, want %q", name, err, got, want)
		}
	}
}

func TestAdviceNamesASlowRail(t *testing.T) {
	advice, err := examine(t, readCases(t).build(t, "a slow rail").files).Advise()
	if err != nil || !strings.Contains(advice[0].Why, "same rails: mlx5_2:1.") {
		t.Errorf("got error %v and %+v", err, advice)
	}
}

// wantSoundAdvice checks that the doctor would find no fault in its own advice.
func wantSoundAdvice(t *testing.T, d *Diagnosis) {
	advice, _ := d.Advise()
	e := *d.exam
	e.environment, e.findings = ncclenv.Settings{}, nil
	for _, a := range advice {
		e.environment[a.Name] = ncclenv.Setting{Value: a.Value}
	}
	checkNCCL(&e)
	checkUCX(&e)
	for _, a := range advice {
		if e.faulted(a.Name) {
			t.Errorf("the advice %s=%s is at fault", a.Name, a.Value)
		}
	}
}

func TestOnlyCheckedVariablesAreKept(t *testing.T) {
	t.Setenv("NCCL_IB_HCA", "mlx5")
	t.Setenv("NCCL_TOKEN", "secret")
	if kept := ownEnvironment(); kept["NCCL_IB_HCA"].Value != "mlx5" || kept["NCCL_TOKEN"].Value != "" || kept["PATH"].Value != "" {
		t.Errorf("got %v", kept)
	}
}
