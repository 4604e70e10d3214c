package soft

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
)

// Released versions depend on these bytes (internal/iwarp/PROTOCOL.md), so never change them.
func TestOfferVersion1(t *testing.T) {
	const reason, data = 25, "\x1c\x06" + "0123456789abcdef" // the port and the token
	offer := iwarptcp.Offer{Port: 7174, Token: [16]byte([]byte("0123456789abcdef"))}
	if wire.ReasonRedirect != reason {
		t.Errorf("the REJ's reason is %d, want %d", wire.ReasonRedirect, reason)
	}
	if got := offer.Marshal(); string(got) != data {
		t.Errorf("the offer is sent as %x, want %x", got, data)
	}
	if got := iwarptcp.ParseOffer([]byte(data + "\x00\x00")); got != offer {
		t.Errorf("the offer is read as %v, want %v", got, offer)
	}
}
