package main

import (
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// cutter relays to a server on the loopback, and cuts each connection at a random byte.
type cutter struct {
	listener net.Listener
	// url stands for the server's.
	url string
	// A connection that reaches its byte while this is unset gets as many again.
	armed atomic.Bool
	cuts  atomic.Int64
	all   sync.WaitGroup
}

// newCutter lets most connections carry up to about 1<<bits bytes each way.
func newCutter(url string, r *rand.Rand, bits int) (*cutter, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	scheme, address, _ := strings.Cut(url, "://")
	c := &cutter{listener: listener, url: scheme + "://" + listener.Addr().String()}
	c.all.Go(func() {
		for n := 1; ; n++ {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			budgets, reset := [2]int{1 + r.IntN(1<<bits), 1 + r.IntN(1<<bits)}, r.IntN(2) == 0
			switch {
			case n%4 == 0: // a client gives up on a call after five drops
				budgets[0], budgets[1] = budgets[0]+4<<bits, budgets[1]+4<<bits
			case r.IntN(6) == 0: // in the handshake, or soon after
				budgets[r.IntN(2)] = r.IntN(1000)
			}
			c.all.Go(func() { c.relay(near, address, budgets, reset) })
		}
	})
	return c, nil
}

func (c *cutter) relay(near net.Conn, address string, budgets [2]int, reset bool) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		_ = near.Close()
		return
	}
	ends := [2]net.Conn{near, far}
	var once sync.Once
	for i, from := range ends {
		c.all.Go(func() {
			to := struct{ io.Writer }{ends[1-i]} // so that no pipe is kept for splicing
			_, err := io.CopyN(to, from, int64(budgets[i]))
			for err == nil && !c.armed.Load() {
				_, err = io.CopyN(to, from, int64(budgets[i]+1))
			}
			cut := err == nil
			once.Do(func() {
				if cut {
					c.cuts.Add(1)
				}
				for _, end := range ends {
					if tcp, _ := end.(*net.TCPConn); cut && reset {
						_ = tcp.SetLinger(0)
					}
					_ = end.Close()
				}
			})
		})
	}
}

// close waits for the clients to leave.
func (c *cutter) close() {
	_ = c.listener.Close()
	c.all.Wait()
}
