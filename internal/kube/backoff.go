package kube

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	firstPause = 100 * time.Millisecond
	lastPause  = 5 * time.Second
	// maxAttempts makes about 20 s, unless the server asks for more.
	maxAttempts = 10
)

// pause waits before the next attempt, for no less than atLeast. It reports false if there is to be none.
func pause(ctx context.Context, attempt int, atLeast time.Duration) bool {
	if attempt+1 >= maxAttempts {
		return false
	}
	wait := max(min(firstPause<<attempt, lastPause), min(atLeast, time.Minute))
	select {
	case <-time.After(wait + rand.N(wait/4)):
		return true
	case <-ctx.Done():
		return false
	}
}

// backingOff repeats a request that gets a 429. client-go does so only if that has a Retry-After, and with no growing wait.
type backingOff struct{ next http.RoundTripper }

func (b backingOff) RoundTrip(request *http.Request) (*http.Response, error) {
	for attempt := 0; ; attempt++ {
		response, err := b.next.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusTooManyRequests || request.Body != nil && request.GetBody == nil {
			return response, err
		}
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		if !pause(request.Context(), attempt, time.Duration(seconds)*time.Second) {
			return response, nil
		}
		_ = response.Body.Close()
		if request = request.Clone(request.Context()); request.Body != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}
