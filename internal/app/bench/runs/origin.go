package runs

import (
	"os"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/hostport"
)

// An Origin is when a run began, and between which hosts. Runs of the first release have none.
type Origin struct {
	Date       *time.Time `json:"date"`
	ClientHost *string    `json:"client_host"`
	ServerHost *string    `json:"server_host"` // as the user named it
}

// NewOrigin is for a run that begins now, against the server at address.
func NewOrigin(address string) Origin {
	client, _ := os.Hostname()
	server, _ := hostport.Parse(address, 0) // the dial reports a bad one
	return Origin{new(time.Now().Truncate(time.Second)), report.OrNull(client), report.OrNull(server.Host)}
}

// origin is a sentence.
func (r *Run) origin() string {
	if r.Date == nil {
		return "Measured with verbena " + r.Version + ", which saved no date and no host names."
	}
	text := "Measured on " + report.Date(*r.Date) + ","
	if r.ClientHost != nil {
		text += " from " + *r.ClientHost
	}
	server := r.Peer
	if r.ServerHost != nil {
		server = *r.ServerHost
	}
	return text + " to " + server + ", with verbena " + r.Version + "."
}
