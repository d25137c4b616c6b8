package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/testhost/cost"
)

// canned is a connection in memory. Its peer says what in has, whatever it is told.
type canned struct {
	net.Conn
	in io.Reader

	mu    sync.Mutex
	heard bytes.Buffer
}

func (c *canned) Read(data []byte) (int, error) { return c.in.Read(data) }

func (c *canned) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard.Write(data)
}

func (*canned) Close() error                     { return nil }
func (*canned) CloseWrite() error                { return nil }
func (*canned) SetDeadline(time.Time) error      { return nil }
func (*canned) SetReadDeadline(time.Time) error  { return nil }
func (*canned) SetWriteDeadline(time.Time) error { return nil }

func clientHello(name string) []byte {
	conn := &canned{in: strings.NewReader("")}
	_ = tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // nobody answers
	return conn.heard.Bytes()
}

// FuzzSniff checks that looking at a connection takes nothing from it and little of it, and finds
// the name that a server would.
func FuzzSniff(f *testing.F) {
	for _, said := range [][]byte{
		clientHello("A.test"), clientHello(""), clientHello("a b"), []byte(get("a.test:80")), []byte("SSH-2.0-x\r\n"),
		[]byte("GET / HTTP/1.1\r\n" + strings.Repeat("Endless: "+strings.Repeat("x", 100)+"\r\n", 400)),
		append([]byte("\x16\x03\x01\x40\x00\x01\x00\xff\xff"), make([]byte, 2*maxHead)...),
	} {
		f.Add(said, false)
	}
	f.Add(clientHello("a.test"), true)
	f.Fuzz(func(t *testing.T, said []byte, trickles bool) {
		in := bytes.NewReader(said)
		conn := &canned{in: in}
		if trickles {
			conn.in = byByte{in}
		}
		c := &client{Conn: conn}
		err := c.sniff(forever)
		if taken := len(said) - in.Len(); taken > maxHead || conn.heard.Len() > 0 || !bytes.Equal(must(io.ReadAll(c)), said) {
			t.Fatalf("it took %d bytes, lost some or answered %q", taken, &conn.heard)
		}
		var name string
		_ = tls.Server(&canned{in: bytes.NewReader(said)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, io.EOF
		}}).Handshake()
		if want, _ := hostrule.Canonical(name); err == nil && name != "" && c.protocol != opaque && (want == "" || c.claim != want) {
			t.Fatalf("got %q, and a server %q", c.claim, name)
		}
	})
}

// FuzzPlainHTTP checks that whatever a command says, the server reads only requests for the allowed host.
func FuzzPlainHTTP(f *testing.F) {
	const post = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	for _, said := range []string{
		get("a.test") + get("A.TEST:80") + get("other.test"),
		"GET http://other.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "GET //other.test/%2f?q HTTP/1.0\n\n", "GET x:y HTTP/1.1\r\nHost: a.test\r\n\r\n",
		post + "Content-Length: 4\r\nTransfer-Encoding: chunked\r\nTrailer: T\r\n\r\n1;x\r\ny\r\n0\r\nT: t\r\n\r\n" + get("other.test"),
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\nx" + get("other.test"),
		post + "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n" + get("other.test"),
		"CONNECT a.test:80 HTTP/1.1\r\n\r\n" + get("a.test"),
	} {
		f.Add(said, false)
		f.Add(said, true)
	}
	f.Fuzz(func(t *testing.T, said string, proxy bool) {
		var servers []*canned
		g := &Gate{
			Lookup: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
			},
			Dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
				servers = append(servers, &canned{in: strings.NewReader("HTTP/1.1 200 OK\r\n\r\n")})
				return servers[len(servers)-1], nil
			},
		}
		g.Configure(Config{Hosts: []hostrule.Rule{{Host: "a.test", Port: 80}}})
		g.Serve(t.Context(), &canned{in: strings.NewReader(said)}, Target{Host: "a.test", Port: 80, Proxy: proxy})
		for _, server := range servers {
			heard := server.heard.String()
			for in := bufio.NewReader(&server.heard); ; {
				r, err := http.ReadRequest(in)
				if err != nil {
					break
				}
				if host, _, _ := hostrule.OfAuthority(r.Host); host != "a.test" || r.Method == http.MethodConnect {
					t.Fatalf("the server heard %q", heard)
				}
				if _, err := io.Copy(io.Discard, r.Body); err != nil {
					break
				}
			}
		}
	})
}

func FuzzScrub(f *testing.F) {
	f.Add("a secret, a secre, a secretsecret", "secret", "cre", uint8(3))
	f.Add("aaaab", "aab", "a", uint8(0))
	f.Fuzz(func(t *testing.T, text, first, second string, size uint8) {
		if first == "" || second == "" {
			return
		}
		swaps := []swap{{first, "<first>"}, {second, ""}}
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		if got, want := string(must(io.ReadAll(&scrubber{from: io.MultiReader(pieces...), swaps: swaps}))), naiveScrub(text, swaps); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// messagesIn returns the payloads of a server's whole WebSocket messages.
func messagesIn(stream []byte) (messages []string) {
	for partial := ""; len(stream) >= 2 && stream[0]&0x70 == 0 && stream[1] <= eightBytes; {
		first, size, rest := stream[0], uint64(stream[1]), stream[2:]
		if width := map[uint64]int{twoBytes: 2, eightBytes: 8}[size]; width > len(rest) || width > 0 && first&controlFrame != 0 {
			break
		} else if width > 0 {
			size, rest = binary.BigEndian.Uint64(append(make([]byte, 8-width), rest[:width]...)), rest[width:]
		}
		if size > uint64(len(rest)) {
			break
		}
		if stream = rest[size:]; first&controlFrame != 0 {
			messages = append(messages, string(rest[:size]))
		} else if partial += string(rest[:size]); first&finalFrame != 0 {
			messages, partial = append(messages, partial), ""
		}
	}
	return messages
}

func FuzzScrubFrames(f *testing.F) {
	f.Add([]byte("\x01\x04a se\x89\x06secret\x80\x04cret\x81\x7e\x00\x03sec"))
	f.Add([]byte("\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xffonly announced"))
	swaps := sameLength([]swap{{secret: "secret"}, {secret: "00"}})
	f.Fuzz(func(t *testing.T, stream []byte) {
		var passed []byte
		cost.AtMost(t, 1<<20+100*len(stream), func() { passed, _ = io.ReadAll(&frameScrubber{from: bytes.NewReader(stream), swaps: swaps}) })
		want := messagesIn(stream)
		for i := range want {
			want[i] = naiveScrub(want[i], swaps)
		}
		if got := messagesIn(passed); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// FuzzAgent checks that the SSH agent is asked only to list, sign and bind.
func FuzzAgent(f *testing.F) {
	f.Add("\x00\x00\x00\x01\x0b\x00\x00\x00\x01\x13\x00\x00\x00\x00\x00\x00\x00\x02\x0dx\x00\x00\x00\x1d\x1b\x00\x00\x00\x18session-bind@openssh.com")
	f.Add("\x00\x04\x00\x00\x0donly announced")
	f.Fuzz(func(t *testing.T, said string) {
		agent := &canned{in: bytes.NewReader(make([]byte, len(said)))} // whose answers are empty
		cost.AtMost(t, 64<<10+300*len(said), func() { relayAgent(&canned{in: strings.NewReader(said)}, agent) })
		for heard := &agent.heard; heard.Len() > 0; {
			body := heard.Next(int(binary.BigEndian.Uint32(heard.Next(4))))
			if len(body) == 0 || body[0] != 11 && body[0] != 13 && (body[0] != 27 || !bytes.HasPrefix(body[5:], []byte("session-bind@"))) {
				t.Fatalf("the agent heard %q", body)
			}
		}
	})
}
