package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/verbena-rdma/verbena/internal/provider/soft"
)

func collectEngine(out sink) {
	engine, err := soft.Default()
	if err != nil {
		return // so nothing uses it
	}
	totals := engine.Totals()
	out.counter("engine_sent_packets", "Packets that the soft engine's connections sent. On iwarp these are frames.", totals.PacketsSent, nil)
	out.counter("engine_received_packets", "Packets that the soft engine's connections received. On iwarp these are frames.", totals.PacketsReceived, nil)
	out.counter("engine_retransmitted_packets", "Packets sent, or asked for, a second time. On iwarp these are TCP segments.", totals.Retransmits, nil)
	out.counter("engine_timeouts", "Times that an acknowledgement was overdue.", totals.Timeouts, nil)
	out.counter("engine_receiver_not_ready", "Times that a peer had no receive posted.", totals.NotReady, nil)
	out.counter("engine_rate_cuts", "Times that DCQCN lowered a connection's rate.", totals.RateCuts, nil)
	for name, count := range map[string]uint64{
		Marked: totals.Marked, CNPsSent: totals.CNPsSent, CNPsHandled: totals.CNPsHandled, CNPsIgnored: totals.CNPsIgnored,
	} {
		out.counter("engine_congestion", "ECN marks and CNPs, by a ConnectX's name for each.", count, prometheus.Labels{"counter": name})
	}
	for reason, count := range map[string]uint64{
		"malformed": totals.Malformed, "bad_checksum": totals.BadChecksum, "stray": totals.Stray,
		"wrong_sender": totals.WrongSender, "socket_full": totals.SocketDrops, "send_error": totals.SendErrors,
	} {
		out.counter("engine_dropped_packets", "Packets that the soft engine's sockets dropped.", count, prometheus.Labels{"reason": reason})
	}
}
