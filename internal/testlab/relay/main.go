//go:build linux

// Relay makes two taps and passes frames between them, late and partly out of order.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	extraDelay = 2 * time.Millisecond
	maxFrames  = 8192 // on their way in one direction
	// Only frames of data are swapped, so that reordering does not also delay acknowledgements.
	minDataFrame = 900
)

var (
	delay       = flag.Duration("delay", 0, "how long each frame takes")
	latePercent = flag.Float64("late", 0, "the percentage of frames that take longer")
	swapPercent = flag.Float64("swap", 0, "the percentage of data frames that change places with the next frame")
)

type frame struct {
	data []byte
	due  time.Time
}

func main() {
	flag.Parse()
	a, b := openTap(flag.Arg(0)), openTap(flag.Arg(1))
	fmt.Println("ready")
	go deliver(b, collect(a))
	deliver(a, collect(b))
}

func openTap(name string) *os.File {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK, 0)
	check(err)
	request, err := unix.NewIfreq(name)
	check(err)
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	return os.NewFile(uintptr(fd), name)
}

func collect(tap *os.File) <-chan frame {
	frames := make(chan frame, maxFrames)
	go func() {
		buf := make([]byte, 1<<16)
		for {
			n, err := tap.Read(buf)
			check(err)
			frames <- frame{bytes.Clone(buf[:n]), time.Now().Add(*delay)}
		}
	}()
	return frames
}

// deliver ignores failed writes: a tap that is down loses frames, like any link.
func deliver(tap *os.File, frames <-chan frame) {
	var punctual atomic.Int64
	for f := range frames {
		time.Sleep(time.Until(f.due))
		if len(f.data) >= minDataFrame && len(frames) > 0 && rand.Float64()*100 < *swapPercent {
			next := <-frames
			time.Sleep(time.Until(next.due))
			_, _ = tap.Write(next.data)
			fmt.Println("overtaken")
		}
		if rand.Float64()*100 >= *latePercent {
			_, _ = tap.Write(f.data)
			punctual.Add(1)
			continue
		}
		before := punctual.Load()
		time.AfterFunc(extraDelay, func() {
			if punctual.Load() > before {
				fmt.Println("overtaken")
			}
			_, _ = tap.Write(f.data)
		})
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
