package device

import (
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// A Type is a queue pair's service type, with verbs' number.
type Type uint8

// The service types that the device has.
const (
	RC Type = 2
	UC Type = 3
	UD Type = 4
)

// A State is a stage in a queue pair's life, with verbs' number.
type State uint8

// The states.
const (
	Reset State = iota
	Init
	RTR // ready to receive
	RTS // ready to send as well
	sendQueueDrained
	_
	Error
)

func (s State) String() string {
	if s > Error {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// An Address is an address vector.
type Address = roceudp.Address

// checkAddress returns a with Remote in the form that arrivals have.
func checkAddress(a Address) (Address, error) {
	switch {
	case !a.Local.IsValid() || !a.Remote.IsValid():
		return a, invalid("RoCE needs a source and a destination GID")
	case a.Local.Is4() != a.Remote.Is4():
		return a, invalid("the GIDs %v and %v are of different IP versions; choose another GID index", a.Local, a.Remote)
	}
	if a.Remote.IsLinkLocalUnicast() && a.Remote.Zone() == "" {
		a.Remote = a.Remote.WithZone(a.Local.Zone())
	}
	return a, nil
}

// Attr is a queue pair's attributes.
type Attr struct {
	State, CurrentState State
	Access              work.Access // what the peer may do
	PKeyIndex           uint16
	Port                uint8
	QKey                uint32

	Address              Address
	MTU                  int // bytes
	RemoteQP             uint32
	RecvPSN, SendPSN     uint32
	MaxRdAtomic          int   // outstanding READs and atomics: ours
	MaxDestRdAtomic      int   // and the peer's
	Timeout, MinRNRTimer uint8 // verbs' codes
	Retries              uint8
	RNRRetries           uint8 // 7 is for ever
}

// A Mask is a set of attributes, with verbs' bits.
type Mask uint32

// The attributes.
const (
	SetState Mask = 1 << iota
	SetCurrentState
	_
	SetAccess
	SetPKeyIndex
	SetPort
	SetQKey
	SetAddress
	SetMTU
	SetTimeout
	SetRetries
	SetRNRRetries
	SetRecvPSN
	SetMaxRdAtomic
	setAlternatePath
	SetMinRNRTimer
	SetSendPSN
	SetMaxDestRdAtomic
	setMigrationState
	_
	SetRemoteQP

	setRateLimit Mask = 1 << 25
)

type transition struct {
	service  Type
	from, to State
}

// transitions has the rules of ibv_modify_qp(3), but for those to Reset and Error,
// which take no attributes.
var transitions = map[transition]struct{ required, optional Mask }{
	{RC, Reset, Init}: {required: SetPKeyIndex | SetPort | SetAccess},
	{RC, Init, Init}:  {optional: SetPKeyIndex | SetPort | SetAccess},
	{RC, Init, RTR}: {
		required: SetAddress | SetMTU | SetRemoteQP | SetRecvPSN | SetMaxDestRdAtomic | SetMinRNRTimer,
		optional: SetAccess | SetPKeyIndex,
	},
	{RC, RTR, RTS}: {
		required: SetSendPSN | SetTimeout | SetRetries | SetRNRRetries | SetMaxRdAtomic,
		optional: SetCurrentState | SetAccess | SetMinRNRTimer,
	},
	{RC, RTS, RTS}: {optional: SetCurrentState | SetAccess | SetMinRNRTimer},

	{UC, Reset, Init}: {required: SetPKeyIndex | SetPort | SetAccess},
	{UC, Init, Init}:  {optional: SetPKeyIndex | SetPort | SetAccess},
	{UC, Init, RTR}:   {required: SetAddress | SetMTU | SetRemoteQP | SetRecvPSN, optional: SetAccess | SetPKeyIndex},
	{UC, RTR, RTS}:    {required: SetSendPSN, optional: SetCurrentState | SetAccess},
	{UC, RTS, RTS}:    {optional: SetCurrentState | SetAccess},

	{UD, Reset, Init}: {required: SetPKeyIndex | SetPort | SetQKey},
	{UD, Init, Init}:  {optional: SetPKeyIndex | SetPort | SetQKey},
	{UD, Init, RTR}:   {optional: SetPKeyIndex | SetQKey},
	{UD, RTR, RTS}:    {required: SetSendPSN, optional: SetCurrentState | SetQKey},
	{UD, RTS, RTS}:    {optional: SetCurrentState | SetQKey},
}

func (t transition) check(mask Mask) error {
	rule, listed := transitions[t]
	switch missing, extra := rule.required&^mask, mask&^(rule.required|rule.optional|SetState); {
	case t.from == RTS && t.to == sendQueueDrained:
		return fmt.Errorf("%w: the soft device has no SQD state", provider.ErrUnsupported)
	case mask&(setAlternatePath|setMigrationState|setRateLimit) != 0:
		return fmt.Errorf("%w: the soft device has no alternate paths or rate limits", provider.ErrUnsupported)
	case !listed && t.to != Reset && (t.to != Error || t.from == Reset):
		return invalid("a queue pair cannot go from %v to %v", t.from, t.to)
	case missing != 0:
		return invalid("going from %v to %v also needs the attributes %#x", t.from, t.to, uint32(missing))
	case extra != 0:
		return invalid("going from %v to %v cannot set the attributes %#x", t.from, t.to, uint32(extra))
	}
	return nil
}

// with returns a with the attributes of b that mask names.
func (a Attr) with(b *Attr, mask Mask) (_ Attr, err error) {
	adopt(mask&SetState, &a.State, b.State)
	adopt(mask&SetAccess, &a.Access, b.Access)
	adopt(mask&SetPKeyIndex, &a.PKeyIndex, b.PKeyIndex)
	adopt(mask&SetPort, &a.Port, b.Port)
	adopt(mask&SetQKey, &a.QKey, b.QKey)
	adopt(mask&SetMTU, &a.MTU, b.MTU)
	adopt(mask&SetRemoteQP, &a.RemoteQP, b.RemoteQP&wire.MaxQP)
	adopt(mask&SetRecvPSN, &a.RecvPSN, b.RecvPSN&wire.MaxQP)
	adopt(mask&SetSendPSN, &a.SendPSN, b.SendPSN&wire.MaxQP)
	adopt(mask&SetMaxRdAtomic, &a.MaxRdAtomic, b.MaxRdAtomic)
	adopt(mask&SetMaxDestRdAtomic, &a.MaxDestRdAtomic, b.MaxDestRdAtomic)
	adopt(mask&SetTimeout, &a.Timeout, b.Timeout)
	adopt(mask&SetMinRNRTimer, &a.MinRNRTimer, b.MinRNRTimer)
	adopt(mask&SetRetries, &a.Retries, b.Retries)
	adopt(mask&SetRNRRetries, &a.RNRRetries, b.RNRRetries)
	switch {
	case a.PKeyIndex != 0, mask&SetPort != 0 && a.Port != 1:
		err = invalid("the device has port 1 and P_Key index 0 only")
	case mask&SetMTU != 0 && !wire.IsMTU(a.MTU):
		err = invalid("MTU %d is not 256, 512, 1024, 2048 or 4096", a.MTU)
	case max(a.MaxRdAtomic, a.MaxDestRdAtomic) > MaxRdAtomic:
		err = invalid("the device allows %d outstanding reads and atomics", MaxRdAtomic)
	case max(a.Timeout, a.MinRNRTimer) > 31:
		err = invalid("a timer's code is at most 31")
	case mask&SetAddress != 0:
		a.Address, err = checkAddress(b.Address)
	}
	return a, err
}

func adopt[T any](named Mask, field *T, value T) {
	if named != 0 {
		*field = value
	}
}

// connConfig returns what the attributes of an RC or UC queue pair say of its connection.
func (a *Attr) connConfig(service Type) shard.ConnConfig {
	cfg := shard.ConnConfig{
		RemoteQP: a.RemoteQP, SendPSN: a.SendPSN, RecvPSN: a.RecvPSN, MTU: a.MTU, TrafficClass: a.Address.TrafficClass,
		InitiatorDepth: a.MaxRdAtomic, RNRRetries: int(min(a.RNRRetries, 7)), MinRNRTimer: a.MinRNRTimer,
		Denied: remoteRights &^ a.Access, Timeout: a.retryTime(),
		DCQCN: provider.DefaultDCQCN, CanSend: a.State == RTS,
	}
	if service == UC {
		cfg.Unreliable, cfg.DCQCN = true, nil
	}
	if a.MaxDestRdAtomic > 0 {
		cfg.ResponderResources = MaxRdAtomic // like rxe, we leave the counting to the peer
	}
	return cfg
}

// retryTime returns how long requests may go unanswered. The retransmit timer follows
// the measured round trip, so the count of retries becomes the time that they may take
// on a card: up to four times the nominal timeout each.
func (a *Attr) retryTime() time.Duration {
	const (
		unit    = 4096 * time.Nanosecond
		least   = time.Second // a process, unlike a card, can wait that long for a CPU
		forever = 100 * 365 * 24 * time.Hour
	)
	if a.Timeout == 0 {
		return forever
	}
	return max(least, 4*unit<<a.Timeout*time.Duration(min(a.Retries, 7)+1))
}
