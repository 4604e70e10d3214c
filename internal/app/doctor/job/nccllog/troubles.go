package nccllog

import (
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// A trouble is a kind of warning, with what it means and what to do.
type trouble struct {
	code       finding.Code
	role       role
	means, fix string
}

// A role says how near a trouble is to the root. Lines of different ranks are in no
// reliable order, so this decides which error is the first.
type role int

const (
	cause    role = iota // a fault where it was logged
	symptom              // the network's fault, unless a peer had one of its own
	unsure               // an error only if the job died of it
	echo                 // a rank that lost its peer
	lastWord             // the program's report, which names no cause
	exit                 // the launcher's, which does not even name NCCL
	hint                 // of a death, where nothing else shows one
)

const (
	askDoctor = "In the job's container or allocation on that host, run:\n$ verbena doctor"
	askPeer   = "Run 'verbena serve' on the peer, and on this host:\n$ verbena doctor peer PEER -d DEVICE"
	leaveGID  = "With NCCL 2.21 or later, leave NCCL_IB_GID_INDEX unset. Before that, set it to the index that this prints on the host:\n$ verbena doctor env"
	nameIface = "Set NCCL_SOCKET_IFNAME to an interface that every node has, and on which they reach each other. On a node, this prints one:\n$ verbena doctor env"
	moreLogs  = "Give the logs of all ranks, taken with NCCL_DEBUG=INFO. Look for a rank that crashed, ran out of memory or was killed."
	raiseLock = "Under Slurm, put 'ulimit -l unlimited' in the script, and LimitMEMLOCK=infinity in slurmd's unit.\n" +
		"In Kubernetes, add the capability IPC_LOCK and run as root, or set LimitMEMLOCK=infinity in containerd's unit.\n" +
		"For Docker, add --ulimit memlock=-1."
)

var (
	cannotPin = &trouble{code.Memlock, cause, "RDMA pins memory, and this is how a low limit on locked memory shows.", raiseLock}

	cannotRegister = &trouble{
		code.NCCLError, cause,
		"The card could not register a buffer. For a GPU's memory that takes DMA-BUF or nvidia-peermem, and room in BAR1.",
		"See whether the job runs with NCCL_NET_GDR_LEVEL=LOC.\n" + askDoctor,
	}
	badGID = &trouble{
		code.GIDIndex, cause,
		"A connection could not be addressed. On RoCE that is a GID index whose slot is empty, or whose address does not reach the peer.", leaveGID,
	}
	linkLocalGID = &trouble{
		code.GIDIndex, symptom,
		"The peer never answered (status 12), and the connection used a link-local GID, which crosses no router.",
		leaveGID + "\nOn a network with only IPv6, set NCCL_IB_ADDR_FAMILY=AF_INET6.",
	}
	foreignGID = &trouble{
		code.GIDIndex, cause,
		"NCCL 2.21 to 2.25 gives up on a slot of the GID table that belongs to another pod.", "Use NCCL 2.26.2 or later.",
	}
	unresolvedPeer = &trouble{
		code.WrongNetwork, cause,
		"The port has an address, but found no way to the peer's. Ports on unconnected networks are being paired.",
		"List only the fabric's ports in NCCL_IB_HCA. If its rails are not routed to each other, set NCCL_CROSS_NIC=0.\n" + askPeer,
	}
	retriesExceeded = &trouble{
		code.RetryExceeded, symptom,
		"Status 12 means that the peer never answered. At the first transfer, suspect the GID, a route, the MTU, a partition or unconnected rails. " +
			"Later, suspect lost packets or a peer that died.", askPeer,
	}
	localProtection = &trouble{
		code.LocalProtection, cause,
		"Status 4 means that the card could not reach the buffer. With GPUDirect RDMA, the usual cause is PCIe ACS or the IOMMU.",
		"The job should run, more slowly, with NCCL_NET_GDR_LEVEL=LOC. To find the cause, on that host:\n$ sudo verbena doctor",
	}
	localLength = &trouble{
		code.MTUMismatch, cause, "Status 1 means that a message had the wrong length, as when the two ends have different MTUs.", askPeer,
	}
	invalidRequest = &trouble{
		code.MTUMismatch, symptom, "One end refused the other's packets as invalid, as when the two have different MTUs.", askPeer,
	}
	remoteAccess = &trouble{
		code.RemoteAccess, symptom, "The peer's card refused the access, or could not reach the memory. The fault is on the peer.",
		"Read the peer's log. If it has no earlier error, look for PCIe ACS or the IOMMU there:\n$ sudo verbena doctor",
	}
	notReady = &trouble{code.RNRExceeded, symptom, "Status 13 means that the peer posted no receive in time.", moreLogs}

	portError = &trouble{
		code.LinkDown, unsure, "A port lost its link, or its card failed, while the job ran.", "On that host, see the port's state and counters:\n$ verbena doctor",
	}
	noInterface = &trouble{
		code.SocketIfname, cause, "NCCL has no IP interface on which to meet the other ranks, as when NCCL_SOCKET_IFNAME matches none.", nameIface,
	}
	unreachablePeer = &trouble{
		code.SocketIfname, symptom, "A rank gave out a TCP address that this one cannot reach. NCCL chose the wrong interface, or a firewall is in the way.", nameIface,
	}
	wrongSocketType = &trouble{
		code.MixedTransport, cause, "Two ranks chose different transports, so one probably has no RDMA.",
		"Run again with NCCL_DEBUG=INFO to see which, or with NCCL_NET=IB to stop it with an error.",
	}
	mixedLinks = &trouble{
		code.MixedTransport, cause, "InfiniBand and RoCE ports were paired, and cannot talk to each other.",
		"List ports of one kind in NCCL_IB_HCA. On a node, this prints them:\n$ verbena doctor env",
	}
	unequalCounts = &trouble{
		code.UnequalDevices, cause, "The ranks do not have the same number of RDMA devices.", "Give every node or pod the same devices.\n" + askDoctor,
	}
	noSharedMemory = &trouble{
		code.SharedMemory, cause, "Ranks on one node share buffers in /dev/shm, which has 64 MiB in a container.",
		"Mount an emptyDir with medium: Memory at /dev/shm, or give Docker --shm-size=1g.",
	}
	unreachableEFA = &trouble{
		code.NCCLError, cause, "EFA cannot reach a peer.",
		"Check that the nodes share an availability zone, and that their security group allows all traffic to and from itself.",
	}
	refusedAddress = &trouble{code.NCCLError, cause, "A connection between InfiniBand ports could not be addressed.", "Check NCCL_IB_PKEY and NCCL_IB_SL.\n" + askDoctor}
	refusedByCard  = &trouble{code.NCCLError, cause, "The card or its driver refused a queue that NCCL needs.", askDoctor}
	failedTransfer = &trouble{code.NCCLError, symptom, "A connection failed for good. The fault is in a card, on the path, or on the peer.", askPeer}

	otherError   = &trouble{code.NCCLError, cause, "The doctor knows no fault of the network that gives this error.", "Deal with it first: later errors on other ranks follow from it."}
	otherWarning = &trouble{code.NCCLError, unsure, "The doctor does not know this warning.", "If the job failed, start here."}
	moreWarnings = &trouble{code.NCCLError, unsure, "There are too many other unknown warnings to quote each.", "Search the log for NCCL WARN."}

	flushed = &trouble{code.PeerLost, echo, "This only follows an earlier error on the connection, which is not in these logs.", moreLogs}
	refused = &trouble{code.PeerLost, echo, "Nothing listened at the peer's address. The peer had stopped, or gave out the address of the wrong interface.", moreLogs}

	peerClosed   = &trouble{code.PeerLost, echo, "Another rank stopped first, and these logs do not say why.", moreLogs}
	watchdog     = &trouble{code.PeerLost, echo, "A collective never finished, and NCCL logged no error. A rank hung, died or skipped it.", moreLogs}
	programError = &trouble{code.NCCLError, lastWord, "The program reports that NCCL failed, and these logs do not show why.", moreLogs}
	rankDied     = &trouble{code.RankDied, exit, "A rank died or was killed, and NCCL logged no error.", "If that line does not say why, look above it for the program's own first error."}
	exception    = &trouble{code.RankDied, hint, "The log does not show whether the job went on after this.", "Read the lines around it, and the last line of a traceback."}
)
