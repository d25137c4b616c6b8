package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAnEndedSessionIsBegunAgain(t *testing.T) {
	// Servers differ in whether the 404 has an error of the protocol's.
	for _, body := range []string{"%.0s", `{"jsonrpc":"2.0","id":%s,"error":{"code":-32001,"message":"Session not found"}}`} {
		var calls atomic.Int32
		var last atomic.Pointer[string]
		var ended sync.Map
		remote := mcp.NewServer(&mcp.Implementation{Name: "remote"}, nil)
		mcp.AddTool(remote, &mcp.Tool{Name: "count"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, []int32, error) {
			last.Store(new(r.Session.ID()))
			return nil, []int32{calls.Add(1)}, nil
		})
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return remote }, nil)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, gone := ended.Load(r.Header.Get("Mcp-Session-Id")); !gone || r.Method != http.MethodPost {
				handler.ServeHTTP(w, r)
				return
			}
			var request struct{ ID json.RawMessage }
			_ = json.NewDecoder(r.Body).Decode(&request)
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprintf(w, body, request.ID)
		}))
		s := New(Config{Name: "remote", URL: web.URL}, Place{})
		for want := 1; want <= 3; want++ {
			got, err := s.Call(t.Context(), "count", json.RawMessage("{}"))
			if err != nil || !bytes.Contains(got, fmt.Appendf(nil, "[%d]", want)) || *last.Load() == "" {
				t.Fatalf("with the body %q, call %d gave %s, %v", body, want, got, err)
			}
			ended.Store(*last.Load(), true)
		}
		s.Close()
		web.Close()
	}
}
