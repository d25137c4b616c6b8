package executor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"
)

// Dial connects to a server that a command has started on the loopback.
func (c *Client) Dial(ctx context.Context, port uint16) (*net.TCPConn, error) {
	l, err := c.acquire(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	defer c.put(l.box)
	return l.box.dial(port)
}

// DialOwn is Dial for a loopback that is the host's too. It reaches no other program's server.
func (c *Client) DialOwn(ctx context.Context, port uint16) (*net.TCPConn, error) {
	l, err := c.acquire(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	defer c.put(l.box)
	if !l.box.Serves(port) {
		return nil, fmt.Errorf("port %d in the machine: %w", port, syscall.ECONNREFUSED)
	}
	return l.box.dial(port)
}

// DialRunning is like Dial, but tries each sandbox that is in use and builds none. It may return nil.
func (c *Client) DialRunning(port uint16) *net.TCPConn {
	c.mu.Lock()
	busy := slices.DeleteFunc(slices.Clone(c.boxes), func(b *box) bool { return b.uses == 0 })
	for _, b := range busy {
		b.uses++
	}
	c.mu.Unlock()
	var conn *net.TCPConn
	for _, b := range busy {
		if conn == nil {
			conn, _ = b.dial(port)
		}
		c.put(b)
	}
	return conn
}

func (b *box) dial(port uint16) (*net.TCPConn, error) {
	socket, err := b.Connect(port)
	if err != nil {
		return nil, fmt.Errorf("port %d in the machine: %w", port, err)
	}
	defer socket.Close()
	conn, err := net.FileConn(socket)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// Listener takes the connections that commands make to a port of their loopback.
// It follows them into each new sandbox.
type Listener struct {
	// Accepted delivers each connection.
	Accepted chan *net.TCPConn

	client *Client
	port   uint16
	closed chan struct{}
	// sockets are guarded by the client's lock.
	sockets []net.Listener
}

// Listen returns a Listener, which the caller closes.
func (c *Client) Listen(ctx context.Context, port uint16) (*Listener, error) {
	lease, err := c.acquire(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	defer c.put(lease.box)
	l := &Listener{Accepted: make(chan *net.TCPConn), client: c, port: port, closed: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	current := lease.box
	if i := slices.IndexFunc(c.boxes, func(b *box) bool { return b.key == "" && !b.retired }); i >= 0 {
		current = c.boxes[i]
	}
	if err := l.moveTo(current); err != nil {
		return nil, err
	}
	c.listeners = append(c.listeners, l)
	return l, nil
}

func (l *Listener) moveTo(b *box) error {
	l.closeSockets() // first, since the two may share a loopback
	files, err := b.Listen(l.port)
	for _, file := range files {
		socket, listenErr := net.FileListener(file)
		if err = errors.Join(err, listenErr, file.Close()); listenErr == nil {
			l.sockets = append(l.sockets, socket)
			go l.accept(socket)
		}
	}
	if err != nil {
		l.closeSockets()
		return fmt.Errorf("port %d in the machine: %w", l.port, err)
	}
	return nil
}

func (l *Listener) accept(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		tcp, ok := conn.(*net.TCPConn)
		if !ok {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		select {
		case l.Accepted <- tcp:
		case <-l.closed:
			_ = tcp.Close()
		}
	}
}

func (l *Listener) closeSockets() {
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
	l.sockets = nil
}

// Close frees the port. It must be called once.
func (l *Listener) Close() {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = slices.DeleteFunc(c.listeners, func(other *Listener) bool { return other == l })
	l.closeSockets()
	close(l.closed)
}
